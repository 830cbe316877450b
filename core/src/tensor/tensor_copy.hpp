// Copies between tensors.
#pragma once

#include "tensor/tensor.hpp"

namespace oprack::core {

// Takes any strides and devices. Waits for queued work, and for the copy.
void copy_tensor(const Tensor& target, const Tensor& source);

// Keeps both tensors' storage until the copy has ended. A null stream is the default one.
void copy_tensor_async(const Tensor& target, const Tensor& source, Stream* stream);

}  // namespace oprack::core
