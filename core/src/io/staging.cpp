// Moves values between host memory and tensors on any device.
#include "io/staging.hpp"

namespace oprack::io {

int64_t ArrayType::bytes() const {
  if (!oprack_dtype_name(dtype)) sdk::fail(OPRACK_INVALID_DTYPE, dtype, " is not a known dtype");
  if (shape.size() > OPRACK_MAX_RANK) {
    sdk::invalid_argument("the rank is ", shape.size(), ", but the limit is ", OPRACK_MAX_RANK);
  }
  int64_t total = sdk::size_of(dtype);
  bool is_empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) sdk::invalid_argument(*this, " has a negative extent");
    is_empty |= extent == 0;
    if (__builtin_mul_overflow(total, std::max<int64_t>(extent, 1), &total)) {
      sdk::invalid_argument(*this, " is too large: its size in bytes overflows 63 bits");
    }
  }
  return is_empty ? 0 : total;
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
  if (device.is_cpu()) {
    fill(tensor.data());
  } else {
    const auto staged = std::make_unique_for_overwrite<char[]>(bytes);
    fill(staged.get());
    check(oprack_copy(device.handle(), tensor.data(), nullptr, staged.get(), bytes));
  }
  return tensor;
}

HostBytes::HostBytes(const Tensor& tensor)
    : packed_(sdk::is_packed(tensor.layout()) ? tensor : tensor.to(tensor.device())) {
  const auto bytes = static_cast<size_t>(packed_.size() * sdk::size_of(packed_.dtype()));
  if (bytes == 0) return;
  if (packed_.device().is_cpu()) {
    view_ = {packed_.data<char>(), bytes};
  } else {
    copy_ = std::make_unique_for_overwrite<char[]>(bytes);
    check(oprack_copy(nullptr, copy_.get(), packed_.device().handle(), packed_.data(), bytes));
    view_ = {copy_.get(), bytes};
  }
}

}  // namespace oprack::io
