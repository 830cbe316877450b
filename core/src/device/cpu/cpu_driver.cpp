// The CPU behind the same interface as any other device.
#include "device/cpu/cpu_driver.hpp"

#include <cstring>

#include "device/cpu/clock.hpp"
#include "device/cpu/host_memory.hpp"
#include "device/cpu/pointwise/engine.hpp"
#include "device/cpu/processor.hpp"
#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

constexpr int32_t dlpack_cpu = 1;

// Serves as both the driver's state and its only device.
struct Cpu {
  Processor processor;
  HostMemory memory{};
  std::optional<PointwiseEngine> pointwise{};
};

Cpu& cpu_of(void* state) { return *static_cast<Cpu*>(state); }

oprack_status open(const oprack_host* host, void** state, int32_t* count, oprack_error* error) {
  return sdk::guard(error, [&] {
    *state = new Cpu{probe_processor(sdk::or_empty(host->setting(host, "cpu_variant")))};
    *count = 1;
  });
}

oprack_status describe(void* state, int32_t, oprack_device_info* info, oprack_error*) {
  const Processor& processor = cpu_of(state).processor;
  info->model = processor.model.c_str();
  info->features = processor.features.c_str();
  info->processor_count = processor.usable_cores;
  info->memory_bytes = cpu_of(state).memory.total_bytes();
  std::copy(processor.cache_bytes.begin(), processor.cache_bytes.end(), info->cache_bytes);
  return OPRACK_OK;
}

oprack_status open_device(void* state, int32_t, const oprack_host* host, void** device,
                          oprack_error* error) {
  *device = state;
  return sdk::guard(error, [&] { cpu_of(state).pointwise.emplace(*host); });
}

oprack_status allocate(void* device, uint64_t bytes, void** memory, oprack_error* error) {
  return sdk::guard(error, [&] { *memory = cpu_of(device).memory.allocate(bytes); });
}

oprack_status copy(void*, void* target, const void* source, uint64_t bytes, oprack_copy_direction,
                   void*, oprack_error*) {
  std::memmove(target, source, bytes);
  return OPRACK_OK;
}

// An event is the time at which it was recorded.
double& time_of(void* event) { return *static_cast<double*>(event); }

template <class... Arguments>
oprack_status succeed(Arguments...) {
  return OPRACK_OK;
}

constexpr oprack_driver driver{
    .struct_size = sizeof(oprack_driver),
    .dlpack_device_type = dlpack_cpu,
    .open = open,
    .close = [](void* state) { delete &cpu_of(state); },
    .describe = describe,
    .open_device = open_device,
    .close_device = [](void*) {},
    .enter = nullptr,
    .leave = nullptr,
    .allocate = allocate,
    .free = [](void* device, void* memory) { cpu_of(device).memory.free(memory); },
    .allocate_pinned = nullptr,
    .free_pinned = nullptr,
    .copy = copy,
    .create_stream = succeed,
    .destroy_stream = [](void*, void*) {},
    .synchronize_stream = succeed,
    .is_capturing = nullptr,
    .create_event =
        [](void*, void** event, oprack_error* error) {
          return sdk::guard(error, [&] { *event = new double(); });
        },
    .destroy_event = [](void*, void* event) { delete &time_of(event); },
    .record_event = [](void*, void* event, void*, oprack_error*) -> oprack_status {
      time_of(event) = seconds_now();
      return OPRACK_OK;
    },
    .wait_event = succeed,
    .synchronize_event = succeed,
    .query_event = nullptr,
    .elapsed_seconds = [](void*, void* start, void* end, double* seconds,
                          oprack_error*) -> oprack_status {
      *seconds = time_of(end) - time_of(start);
      return OPRACK_OK;
    },
    .extension = [](void* device, const char* name) -> const void* {
      const auto& engine = cpu_of(device).pointwise;
      return engine && std::strcmp(name, OPRACK_POINTWISE_EXTENSION) == 0 ? &engine->table()
                                                                          : nullptr;
    }};

}  // namespace

const oprack_driver& cpu_driver() { return driver; }

}  // namespace oprack::core
