// A small call that uses the driver, the descriptors and the matrix operators.
#pragma once

#include "support/arrays.hpp"

namespace oprack::test {

// Copies [[1 + 2i]] to the NPU, squares it there, and copies the result back.
inline Number square_on(const Runtime& host, const Stream* stream = nullptr) {
  std::complex<float> value(1, 2);
  const Tensor on_host = Tensor::wrap(host.device(), &value, OPRACK_C64, {1, 1});
  const Tensor a = on_host.to(host.device("npu"));
  const Tensor product = host.call("blas.gemm", {a, a}, {}, {.stream = stream});
  if (stream) stream->synchronize();
  on_host.copy_from(product);
  return value;
}

inline const Number square(-3, 4);

}  // namespace oprack::test
