// Turns the C API's statuses into exceptions, and its handles into owners.
#pragma once

#include <memory>
#include <stdexcept>

#include "oprack/runtime.h"

namespace oprack {

class Error : public std::runtime_error {
 public:
  Error(oprack_status status, const char* message) : std::runtime_error(message), status_(status) {}
  oprack_status status() const noexcept { return status_; }

 private:
  oprack_status status_;
};

inline void check(oprack_status status) {
  if (status != OPRACK_OK) [[unlikely]] {
    throw Error(status, oprack_last_error());
  }
}

namespace detail {

template <auto release>
struct Releaser {
  template <class Handle>
  void operator()(Handle* handle) const noexcept {
    release(handle);
  }
};

template <class Handle, auto release>
using Owner = std::unique_ptr<Handle, Releaser<release>>;

// Calls a C function whose last argument receives the result.
template <class Result, class Function, class... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

}  // namespace detail
}  // namespace oprack
