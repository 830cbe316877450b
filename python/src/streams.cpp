// Finds other libraries' current streams, and orders work with them through events.
#include "streams.hpp"

namespace oprack::python {
namespace {

void refuse_capture(const Stream& stream, const char* title) {
  if (!oprack_stream_is_capturing(stream.handle())) return;
  sdk::invalid_argument(title, ": a graph is being captured, and only calls on PyTorch tensors ",
                        "can be captured; convert each oprack.Tensor or other array with ",
                        "torch.from_dlpack before the capture begins");
}

}  // namespace

void OtherStreams::find(oprack_device* device, const Stream* own, const char* title) {
  device_ = device;
  if (own) {
    refuse_capture(*own, title);
    streams_.emplace_back();
  }
  const oprack_device_info& info = Device(device).info();
  for (const nb::handle stream : hook("current_streams", info.kind, info.index)) {
    const auto native = nb::cast<uintptr_t>(stream);
    if (!own || native != reinterpret_cast<uintptr_t>(own->native())) add(device, native, title);
  }
}

void OtherStreams::add(oprack_device* device, uintptr_t native, const char* title) {
  device_ = device;
  refuse_capture(streams_.emplace_back(Device(device), reinterpret_cast<void*>(native)), title);
}

void OtherStreams::order(oprack_stream* waiter, oprack_stream* awaited) const {
  const Event event{Device(device_)};
  check(oprack_event_record(event.handle(), awaited));
  check(oprack_stream_wait(waiter, event.handle()));
}

bool prepare_lender(nb::handle lender) {
  return nb::cast<bool>(call_python(nb::getattr(lender, "prepare")));
}

void wait_for_stream(oprack_device* device, oprack_stream* stream) {
  const WithoutGil unlocked;
  const Event event{Device(device)};
  check(oprack_event_record(event.handle(), stream));
  event.synchronize();
}

}  // namespace oprack::python
