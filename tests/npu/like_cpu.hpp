// Compares results with those of the CPU, whose kernels the operator suite vouches for.
#pragma once

#include "support/arrays.hpp"

namespace oprack::test {

inline std::vector<Tensor> on_cpu(Tensors tensors) {
  std::vector<Tensor> copies;
  copies.reserve(tensors.size());
  for (const Tensor& tensor : tensors) copies.push_back(tensor.to(runtime().device("cpu")));
  return copies;
}

inline void check_like_cpu(const char* op, Tensors inputs, Attributes attributes = {},
                           double tolerance = 0, const char* kernel = nullptr) {
  check_close(read(runtime().call(op, inputs, attributes, {.kernel = kernel})),
              read(runtime().call(op, on_cpu(inputs), attributes)).values(), tolerance, tolerance);
}

}  // namespace oprack::test
