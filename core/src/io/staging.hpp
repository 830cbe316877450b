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

// A tensor's values in host memory, row-major. It copies only if it must.
class HostBytes {
 public:
  explicit HostBytes(const Tensor& tensor);
  std::string_view view() const { return view_; }

 private:
  Tensor packed_;
  std::unique_ptr<char[]> copy_;
  std::string_view view_;
};

}  // namespace oprack::io
