// Moves values between host memory and tensors on any device.
#include "io/staging.hpp"

#include "device/context.hpp"
#include "tensor/geometry.hpp"

namespace oprack::io {
namespace {

// Its allocator refuses what the machine cannot hold.
Device host_of(Device device) {
  return Device(&static_cast<core::Device*>(device.handle())->context().devices.cpu());
}

}  // namespace

int64_t ArrayType::bytes() const {
  if (!oprack_dtype_name(dtype)) sdk::fail(OPRACK_INVALID_DTYPE, dtype, " is not a known dtype");
  const auto rank = static_cast<int32_t>(std::min<size_t>(shape.size(), INT32_MAX));
  return core::byte_range(core::checked_layout(dtype, rank, shape.data(), nullptr)).size();
}

std::vector<int64_t> ArrayType::strides() const {
  std::vector<int64_t> result(shape.size());
  int64_t step = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = is_fortran ? i : shape.size() - 1 - i;
    result[axis] = step;
    step *= std::max<int64_t>(shape[axis], 1);
  }
  return result;
}

std::string to_text(const ArrayType& type) {
  return sdk::concat(type.dtype, " ", type.shape.empty() ? "scalar" : sdk::shape_text(type.shape));
}

Tensor filled_tensor(Device device, const ArrayType& type, const std::function<void(void*)>& fill) {
  const int64_t bytes = type.bytes();
  Tensor tensor(device, type.dtype, type.shape, type.strides());
  if (bytes == 0) return tensor;
  const Tensor staged =
      device.is_cpu() ? tensor : Tensor(host_of(device), type.dtype, type.shape, type.strides());
  fill(staged.data());
  if (!device.is_cpu()) tensor.copy_from(staged);
  return tensor;
}

Tensor packed_on_host(const Tensor& tensor) {
  const Device device = tensor.device();
  return device.is_cpu() && sdk::is_packed(tensor.layout()) ? tensor : tensor.to(host_of(device));
}

}  // namespace oprack::io
