// A driver for a new kind of device. The host plays the device, and all work ends as it is queued;
// a real driver calls its vendor's runtime in each of these functions.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <oprack/sdk/error.hpp>
#include <oprack/sdk/registration.hpp>

namespace {

using Clock = std::chrono::steady_clock;

// Stands for each function that has nothing to do here.
template <class... Arguments>
oprack_status succeed(Arguments... /*arguments*/) {
  return OPRACK_OK;
}
template <class... Arguments>
void ignore(Arguments... /*arguments*/) {}

oprack_status open(const oprack_host* /*host*/, void** /*state*/, int32_t* device_count,
                   oprack_error* /*error*/) {
  *device_count = 1;
  return OPRACK_OK;
}

oprack_status describe(void* /*state*/, int32_t /*index*/, oprack_device_info* info,
                       oprack_error* /*error*/) {
  info->flags = OPRACK_DEVICE_EMULATED;
  info->model = "Toy 1";
  info->features = "toy1";
  info->processor_count = 1;
  return OPRACK_OK;
}

oprack_status allocate(void* /*device*/, uint64_t bytes, void** memory, oprack_error* error) {
  if (posix_memalign(memory, 256, bytes) == 0) return OPRACK_OK;
  return oprack_fail(error, OPRACK_OUT_OF_MEMORY, "the toy is full");
}

oprack_status copy(void* /*device*/, void* target, const void* source, uint64_t bytes,
                   oprack_copy_direction /*direction*/, void* /*stream*/, oprack_error* /*error*/) {
  std::memmove(target, source, bytes);
  return OPRACK_OK;
}

// An event is the time at which it was recorded.
Clock::time_point* time_of(void* event) { return static_cast<Clock::time_point*>(event); }

oprack_status create_event(void* /*device*/, void** event, oprack_error* error) {
  return oprack::sdk::guard(error, [&] { *event = new Clock::time_point; });
}

oprack_status record_event(void* /*device*/, void* event, void* /*stream*/,
                           oprack_error* /*error*/) {
  *time_of(event) = Clock::now();
  return OPRACK_OK;
}

oprack_status elapsed_seconds(void* /*device*/, void* start, void* end, double* seconds,
                              oprack_error* /*error*/) {
  *seconds = std::chrono::duration<double>(*time_of(end) - *time_of(start)).count();
  return OPRACK_OK;
}

// The functions that are left null are optional.
constexpr oprack_driver driver = [] {
  oprack_driver d{};
  d.struct_size = sizeof d;
  d.dlpack_device_type = 12;  // kDLExtDev, which DLPack keeps for experiments
  d.open = open;
  d.close = ignore;
  d.describe = describe;
  d.open_device = succeed;
  d.close_device = ignore;
  d.allocate = allocate;
  d.free = [](void* /*device*/, void* memory) { std::free(memory); };
  d.copy = copy;
  d.create_stream = succeed;
  d.destroy_stream = ignore;
  d.synchronize_stream = succeed;
  d.create_event = create_event;
  d.destroy_event = [](void* /*device*/, void* event) { delete time_of(event); };
  d.record_event = record_event;
  d.wait_event = succeed;
  d.synchronize_event = succeed;
  d.elapsed_seconds = elapsed_seconds;
  return d;
}();

OPRACK_REGISTER_DRIVER(&driver);

}  // namespace
