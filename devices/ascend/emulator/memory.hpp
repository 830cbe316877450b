// Device memory: addresses that the host cannot dereference, backed by hidden host buffers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

using Address = std::uintptr_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// The bytes behind a device range; fails unless it lies inside one live allocation.
std::byte* device_bytes(Address address, std::size_t size);

// Fills a range with bytes that read as NaN, as in memory that was never written.
void scribble(Address address, std::size_t size);

}  // namespace emulator
