// Chooses the device and direction of a copy.
#include "device/copy.hpp"

#include "device/context.hpp"

namespace oprack::core {
namespace {

constexpr uint64_t staging_limit = 64 << 20;

bool needs_staging(const Device& target, const Device& source) {
  return &target != &source && !target.is_cpu() && !source.is_cpu();
}

}  // namespace

Device& copy_bytes_async(Device& target_device, void* target, Device& source_device,
                         const void* source, uint64_t bytes, Stream* stream) {
  if (needs_staging(target_device, source_device)) {
    sdk::invalid_argument("a copy from ", source_device.name(), " to ", target_device.name(),
                          " passes through the host, so it cannot be queued; use the plain copy");
  }
  if (bytes > 0 && (!target || !source)) sdk::invalid_argument("one side of the copy is null");
  Device& carrier = target_device.is_cpu() ? source_device : target_device;
  oprack_copy_direction direction = OPRACK_COPY_ON_DEVICE;
  if (target_device.is_cpu() != source_device.is_cpu()) {
    direction = target_device.is_cpu() ? OPRACK_COPY_TO_HOST : OPRACK_COPY_TO_DEVICE;
  }
  if (stream) carrier.check_owns(*stream);
  carrier.copy(target, source, bytes, direction, stream ? *stream : carrier.default_stream());
  return carrier;
}

void copy_bytes(Device& target_device, void* target, Device& source_device, const void* source,
                uint64_t bytes) {
  if (!needs_staging(target_device, source_device)) {
    copy_bytes_async(target_device, target, source_device, source, bytes, nullptr)
        .default_stream()
        .wait();
    return;
  }
  if (bytes > 0 && (!target || !source)) sdk::invalid_argument("one side of the copy is null");
  Device& cpu = source_device.context().devices.cpu();
  const ScopedBlock staging(cpu.memory(), std::min(bytes, staging_limit), nullptr);
  for (uint64_t done = 0; done < bytes; done += staging_limit) {
    const uint64_t piece = std::min(bytes - done, staging_limit);
    copy_bytes(cpu, staging.address(), source_device, static_cast<const char*>(source) + done,
               piece);
    copy_bytes(target_device, static_cast<char*>(target) + done, cpu, staging.address(), piece);
  }
}

}  // namespace oprack::core
