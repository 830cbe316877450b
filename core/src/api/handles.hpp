// What the C API's handles hold. The context comes first in each, so it is released last.
#pragma once

#include "api/boundary.hpp"
#include "oprack/oprack.h"
#include "runtime/runtime.hpp"
#include "tensor/tensor.hpp"

struct oprack_runtime {
  std::shared_ptr<oprack::core::Runtime> context;
};

struct oprack_stream {
  std::shared_ptr<oprack::core::Context> context;
  oprack::core::HeldStream stream;
};

namespace oprack::core {

inline Runtime& context_of(const oprack_runtime* runtime) {
  return *required(runtime, "runtime")->context;
}
inline Device& device_of(oprack_device* device) {
  return *static_cast<Device*>(required(device, "device"));
}
inline Stream* stream_or_null(const oprack_stream* stream) {
  return stream ? &*stream->stream : nullptr;
}
inline Stream& stream_or_default(const oprack_stream* stream, const Device& device) {
  return stream ? *stream->stream : device.default_stream();
}

// Runs `make`, and stores what it returns.
template <class Result, class Make>
oprack_status api_result(Result* result, Make&& make) noexcept {
  return api_call([&] {
    required(result, "for the result");
    *result = make();
  });
}

}  // namespace oprack::core
