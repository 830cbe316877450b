// Errors as exceptions inside a library, and as statuses at its edge.
#pragma once

#include <cstdio>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "oprack/abi/status.h"

namespace oprack::sdk {

class Error : public std::runtime_error {
 public:
  Error(oprack_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  oprack_status status() const noexcept { return status_; }

 private:
  oprack_status status_;
};

// Joins text, numbers and anything for which `to_text(value)` exists, such as a dtype.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  [[maybe_unused]] const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, char>) {
      text += part;
    } else if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else if constexpr (std::is_floating_point_v<Part>) {
      char digits[32];
      std::snprintf(digits, sizeof digits, "%g", static_cast<double>(part));
      text += digits;
    } else if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
      text += std::string_view(part);
    } else {
      text += to_text(part);
    }
  };
  (append(parts), ...);
  return text;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(oprack_status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

// The core puts the operator's name before each of these messages.
template <class... Parts>
[[noreturn]] void invalid_argument(const Parts&... parts) {
  fail(OPRACK_INVALID_ARGUMENT, parts...);
}

// Declines a request, so that the next kernel is asked.
template <class... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  fail(OPRACK_UNSUPPORTED, parts...);
}

// Turns the exception that is being handled into a status.
[[gnu::cold]] inline oprack_status report_exception(oprack_error* error) noexcept {
  try {
    throw;
  } catch (const Error& thrown) {
    return oprack_fail(error, thrown.status(), "%s", thrown.what());
  } catch (const std::bad_alloc&) {
    return oprack_fail(error, OPRACK_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& thrown) {
    return oprack_fail(error, OPRACK_INTERNAL_ERROR, "%s", thrown.what());
  } catch (...) {
    return oprack_fail(error, OPRACK_INTERNAL_ERROR, "an exception of unknown type was thrown");
  }
}

// Runs `body` where no exception may pass: in a function that the ABI calls.
template <class Body>
oprack_status guard(oprack_error* error, Body&& body) noexcept {
  try {
    body();
    return OPRACK_OK;
  } catch (...) {
    return report_exception(error);
  }
}

// Calls an ABI function, adding its last argument, and throws if it fails.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  oprack_error error;
  error.message[0] = '\0';
  const oprack_status status = function(arguments..., &error);
  if (status != OPRACK_OK) [[unlikely]] {
    error.message[sizeof error.message - 1] = '\0';
    fail(status, error.message[0] != '\0' ? +error.message : "it failed and gave no reason");
  }
}

}  // namespace oprack::sdk
