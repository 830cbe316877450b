// Sends bytes to a device, across it and back, on two streams that an event orders.
#include "check/driver.hpp"

#include "check/float_mode.hpp"
#include "check/guarded.hpp"

namespace oprack::runner {

void check_driver(const Runtime& runtime, Device device, Reporter& reporter) {
  constexpr uintptr_t alignment = 256;
  for (const int64_t bytes : {1, 1000, 1'000'003}) {
    reporter.step("copying " + std::to_string(bytes) + " bytes");
    const Tensor sent = uniform(runtime.device(), OPRACK_U8, {bytes}, bytes, 0, 256);
    const Tensor first(device, OPRACK_U8, {bytes});
    const Tensor second(device, OPRACK_U8, {bytes});
    if (reinterpret_cast<uintptr_t>(first.data()) % alignment != 0) {
      reporter.finding("memory", "it is not aligned to 256 bytes");
    }
    const Stream uploading(device);
    const Stream copying(device);
    const Event uploaded(device);
    const Event copied(device);
    first.copy_from_async(sent, uploading);
    uploaded.record(uploading);
    copying.wait(uploaded);
    second.copy_from_async(first, copying);
    copied.record(copying);
    if (!(copied.seconds_since(uploaded) >= 0)) reporter.finding("events", "time ran backwards");
    if (bytes_of(second.to(runtime.device())) != bytes_of(sent)) {
      reporter.finding("copies", "the bytes that came back differ from those sent");
    }
    check_float_mode(reporter);
  }
}

}  // namespace oprack::runner
