// Moves values between host memory and tensors on any device.
#pragma once

#include <bit>
#include <functional>

#include "oprack/cpp/tensor.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::io {

static_assert(std::endian::native == std::endian::little, "the file formats are read as they lie");

// A tensor with no gaps, before it exists.
struct ArrayType {
  Dtype dtype{};
  std::vector<int64_t> shape;
  bool is_fortran = false;

  // Checks the dtype, the rank and the extents, and that the size does not overflow.
  int64_t bytes() const;
  std::vector<int64_t> strides() const;
};

// Such as "f32 4x3".
std::string to_text(const ArrayType& type);

// `fill` writes the values to host memory, in the type's order.
Tensor filled_tensor(Device device, const ArrayType& type, const std::function<void(void*)>& fill);

// Row-major, on the CPU. It copies only if it must.
Tensor packed_on_host(const Tensor& tensor);

}  // namespace oprack::io
