// Non-temporal stores, which bypass the caches so that the target is not first read from memory.
#pragma once

#include <cstdint>

#include "oprack/abi/device.h"

namespace oprack::core {

// The size of the widest vectors that the device may use.
int vector_bytes_of(const oprack_device_info& cpu);

// Other threads may see the bytes only after end_streaming().
using StreamOut = void (*)(char* to, const char* from, int64_t bytes);

// Returns null on AArch64, whose processors detect streaming writes by themselves.
StreamOut stream_out_for(const oprack_device_info& cpu);
void end_streaming();

}  // namespace oprack::core
