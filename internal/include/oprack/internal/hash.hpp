// A hash that is the same in every build, for names on disk. It is not cryptographic.
#pragma once

#include <cstdint>
#include <string_view>

namespace oprack::internal {

// 64-bit FNV-1a.
constexpr uint64_t stable_hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace oprack::internal
