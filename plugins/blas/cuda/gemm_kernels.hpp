// The device functions behind gemm. Each takes every dtype and layout.
#pragma once

#include "cuda/device_function.hpp"
#include "cuda/matrices.hpp"

namespace oprack::blas::cuda {

// out = alpha a b + beta c. With k = 0 there is no product, and with beta = 0 no c.
struct GemmArguments {
  int64_t m = 0, n = 0, k = 0, batch = 0;
  oprack_scalar alpha{1, 0, 0}, beta{};
  Matrices a, b, c, out;
};

using GemmFunction = DeviceFunction<GemmArguments>;

// Blocks have this many threads along each side of their tile.
inline constexpr int gemm_threads_per_side = 16;

// One block for each square tile of out. A thread has 1, 2 or 4 elements along each side.
GemmFunction tiled_gemm(oprack_dtype dtype, int elements_per_side);
// One thread for each element of out.
GemmFunction direct_gemm(oprack_dtype dtype);
// out = alpha a + beta c, all m x n, with one thread for each element.
GemmFunction scaled_sum(oprack_dtype dtype);

// A grid for the functions that have one thread for each element.
inline dim3 elementwise_grid(const GemmFunction& function, const GemmArguments& arguments) {
  const int64_t elements = arguments.batch * arguments.m * arguments.n;
  return grid_of(std::min(sdk::ceil_div(elements, function.threads()), max_grid_x));
}

}  // namespace oprack::blas::cuda
