// Copies bytes between any two devices.
#pragma once

#include "device/device.hpp"

namespace oprack::core {

// Waits for the copy, but not for other work. A copy between two accelerators is staged
// through host memory.
void copy_bytes(Device& target_device, void* target, Device& source_device, const void* source,
                uint64_t bytes);

// Queues the copy; a null stream is the default stream. Returns the device whose stream was used.
Device& copy_bytes_async(Device& target_device, void* target, Device& source_device,
                         const void* source, uint64_t bytes, Stream* stream);

}  // namespace oprack::core
