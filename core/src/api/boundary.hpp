// What every function of the C API does at its edge: catch, remember the message, check pointers.
#pragma once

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

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) sdk::invalid_argument("the argument ", name, " is null");
  return pointer;
}

}  // namespace oprack::core
