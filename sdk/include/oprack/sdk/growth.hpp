// Reads an ABI struct that another version of oprack may have written.
#pragma once

#include <algorithm>
#include <cstring>

namespace oprack::sdk {

// Returns a copy at this version's size. Fields that the writer lacked are zero, and fields that
// this version lacks are dropped.
template <class Struct>
Struct at_current_size(const Struct* given) {
  Struct copy{};
  uint32_t size = 0;
  std::memcpy(&size, given, sizeof size);
  std::memcpy(&copy, given, std::min<size_t>(size, sizeof copy));
  copy.struct_size = sizeof copy;
  return copy;
}

}  // namespace oprack::sdk
