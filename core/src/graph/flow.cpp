// Copies a graph's constants to its device.
#include "graph/flow.hpp"

#include "tensor/tensor_copy.hpp"

namespace oprack::core::graph {
namespace {

Tensor placed_on(Device& device, const Tensor& given) {
  if (given.device == &device) return given;
  Tensor copy =
      allocate_tensor(device, sdk::packed_layout(given.layout.dtype, sdk::shape_of(given.layout)));
  const int64_t bytes = byte_range(copy.layout).size();
  if (bytes > 0 && given.device->is_cpu() && !device.is_cpu() && sdk::is_packed(given.layout)) {
    // A composite may be planned while a stream is capturing, so it must not wait for every stream.
    device.copy_now(copy.data, given.data, bytes, OPRACK_COPY_TO_DEVICE, device.default_stream());
  } else {
    copy_tensor(copy, given);
  }
  return copy;
}

}  // namespace

Flow::Flow(const Graph& graph, Device& target) : SortedGraph(graph), device(target) {
  for (Constant& constant : constants) constant.tensor = placed_on(device, constant.tensor);
}

uint64_t Flow::constant_bytes() const {
  uint64_t bytes = 0;
  for (const Constant& constant : constants) bytes += byte_range(constant.tensor.layout).size();
  return bytes;
}

}  // namespace oprack::core::graph
