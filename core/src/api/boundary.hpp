// What every function of the C API does at its edge: catch exceptions and keep their messages.
#pragma once

#include "base/checks.hpp"
#include "oprack/runtime.h"
#include "oprack/sdk/error.hpp"

namespace oprack::core {

// Keeps the message of the exception that is being handled, for oprack_last_error().
oprack_status remember_exception() noexcept;

template <class Body>
oprack_status api_call(Body&& body) noexcept {
  try {
    body();
    return OPRACK_OK;
  } catch (...) {
    return remember_exception();
  }
}

}  // namespace oprack::core
