// Checks on the pointers and lists that callers supply.
#pragma once

#include <span>

#include "oprack/sdk/error.hpp"

namespace oprack::core {

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) sdk::invalid_argument("the argument ", name, " is null");
  return pointer;
}

template <class T>
std::span<T> required_list(T* items, int32_t count, const char* name) {
  if (count < 0) sdk::invalid_argument("the length of ", name, " is ", count);
  return {count > 0 ? required(items, name) : items, static_cast<size_t>(count)};
}

}  // namespace oprack::core
