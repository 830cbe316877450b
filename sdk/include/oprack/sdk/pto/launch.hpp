// Types and constants that a plan shares with its AI Core kernel. Kernel code must be plain C++17.
#pragma once

#include <cstdint>

#include "oprack/abi/layout.h"

namespace oprack::sdk::pto {

using Global = uint64_t;  // an address in the device's memory
using Local = uint32_t;   // a byte offset into one of a core's buffers

// The most 32-bit values that oprack passes to one vector instruction.
constexpr int32_t vector_lanes = 2048;
constexpr int32_t vector_bytes = 4 * vector_lanes;
// The unified buffer is read and written in blocks of this size.
constexpr int32_t block_bytes = 32;
// PTO keeps the last 8 KiB of the 192 for itself.
constexpr int32_t unified_buffer_bytes = 184 * 1024;

// The shape of a loop and one operand's strides along it, in bytes, with the outermost axis first.
struct Walk {
  int32_t rank;
  int64_t shape[OPRACK_MAX_RANK];
  int64_t strides[OPRACK_MAX_RANK];
};

}  // namespace oprack::sdk::pto
