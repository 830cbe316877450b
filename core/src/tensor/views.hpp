// Views, which share their tensor's storage. oprack/tensor.h gives the rules.
#pragma once

#include "tensor/tensor.hpp"

namespace oprack::core {

Tensor permute(const Tensor& tensor, std::span<const int32_t> axes);
Tensor slice(const Tensor& tensor, int32_t axis, int64_t start, int64_t stop, int64_t step);
Tensor reshape(const Tensor& tensor, std::span<const int64_t> shape);
Tensor broadcast(const Tensor& tensor, std::span<const int64_t> shape);

}  // namespace oprack::core
