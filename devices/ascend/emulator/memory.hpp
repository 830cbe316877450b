// Emulated device memory has addresses that the host cannot dereference. Each allocation is backed
// by a hidden buffer on the host.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// Returns the host's buffer for a range. Fails unless the range lies inside one live allocation.
std::byte* device_bytes(Address address, std::size_t size);

// Fills a range with bytes that read as NaN, as in memory that was never written.
void scribble(Address address, std::size_t size);

}  // namespace emulator
