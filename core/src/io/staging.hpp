// Moves values between host memory and tensors on any device.
#pragma once

#include <bit>
#include <functional>

#include "tensor/tensor.hpp"

namespace oprack::io {

using core::Device;
using core::Tensor;
using Dtype = oprack_dtype;

static_assert(std::endian::native == std::endian::little, "files are read without swapping bytes");

// The dtype, shape and order of a contiguous tensor.
struct ArrayType {
  Dtype dtype{};
  std::vector<int64_t> shape;
  bool is_fortran = false;

  // Both check the dtype, the rank and the extents, and that the size does not overflow.
  int64_t bytes() const;
  sdk::Layout layout() const;
};

// Such as "f32 4x3".
std::string to_text(const ArrayType& type);

// `fill` writes the values to host memory, in the type's order.
Tensor filled_tensor(Device& device, const ArrayType& type, const std::function<void(void*)>& fill);

// Returns a row-major tensor on the CPU, which is a copy only if it must be.
Tensor packed_on_host(const Tensor& tensor);

}  // namespace oprack::io
