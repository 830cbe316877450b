// Inverts complex matrices that the host owns, and multiplies back to check.
// Usage: cpp_host [DEVICE]
#include <array>
#include <complex>
#include <cstdio>
#include <oprack/oprack.hpp>

using namespace std::complex_literals;
using Matrix = std::array<std::complex<float>, 4>;

int main(int count, char** arguments) try {
  const oprack::Runtime runtime;
  const oprack::Device device = runtime.device(count > 1 ? arguments[1] : "cpu");

  // The host's own memory, lent with no copy, and then copied to the device.
  Matrix values = {0, 2.0F + 1if, 4, 1if};
  const auto a =
      oprack::Tensor::wrap(runtime.device(), values.data(), OPRACK_C64, {2, 2}).to(device);

  // One-shot calls.
  const oprack::Tensor inverse = runtime.call("blas.inverse", {a});
  const oprack::Tensor product = runtime.call("blas.gemm", {a, inverse}, {{"alpha", 3.0}});

  // A plan, here for product = alpha a inverse + beta product, takes new scalars at each execution.
  const oprack::Plan plan({runtime, "blas.gemm", {a, inverse, product}, {product}}, device);
  const oprack::Scalar scalars[] = {{-2, 0, 0}, {1, 0, 0}};
  plan.execute({a.data(), inverse.data(), product.data()}, {product.data()}, {.scalars = scalars});

  Matrix result;
  oprack::Tensor::wrap(runtime.device(), result.data(), OPRACK_C64, {2, 2}).copy_from(product);
  const float error = std::abs(result[0] - 1.0F) + std::abs(result[1]) + std::abs(result[2]) +
                      std::abs(result[3] - 1.0F);
  std::printf("%s on %s: %g from the identity\n", plan.kernel(), device.name(), error);
  return error < 1e-5F ? 0 : 1;
} catch (const oprack::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
