// What a plan and its AI Core kernel both know. Like all kernel code, it is plain C++17.
#pragma once

#include <cstdint>

#include "oprack/abi/layout.h"

namespace oprack::sdk::pto {

using Global = uint64_t;  // an address in the device's memory
using Local = uint32_t;   // a place in one of a core's buffers, in bytes

// The most 32-bit values that one vector instruction takes here.
constexpr int32_t vector_lanes = 2048;
constexpr int32_t vector_bytes = 4 * vector_lanes;
// The unified buffer is read and written in blocks of this size.
constexpr int32_t block_bytes = 32;
// PTO keeps the last 8 KiB of the 192 for itself.
constexpr int32_t unified_buffer_bytes = 184 * 1024;

// Where an operand's items lie along a loop, outermost axis first. Strides count bytes.
struct Walk {
  int32_t rank;
  int64_t shape[OPRACK_MAX_RANK];
  int64_t strides[OPRACK_MAX_RANK];
};

}  // namespace oprack::sdk::pto
