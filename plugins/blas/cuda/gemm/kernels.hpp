// The device functions behind gemm. Each takes every layout.
#pragma once

#include "cuda/common/staging.hpp"

namespace oprack::blas::cuda {

inline bool is_zero(const oprack_scalar& scalar) { return scalar.real == 0 && scalar.imag == 0; }

// out = alpha a b + beta c. With k = 0 there is no product, and with beta = 0 no c.
struct GemmArguments {
  int64_t m = 0, n = 0, k = 0, batch = 0;
  oprack_scalar alpha{1, 0, 0}, beta{};
  Matrices a, b, c, out;

  // Call it once c has its pointer. If the product does not count, k becomes 0 and alpha stays 1.
  void bind_scalars(const sdk::Launch& launch) {
    if (is_zero(launch.scalar(gemm_alpha))) k = 0;
    if (k > 0) alpha = launch.scalar(gemm_alpha);
    if (c.data) beta = launch.scalar(gemm_beta);
  }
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

// Each thread of `staged_gemm` takes this many rows of a column of out at a time.
inline constexpr int staged_rows = 4;

struct StagedGemmArguments {
  GemmArguments gemm;
  int count = 0;  // matrices in a block
  Staging a, b;
  Divisor columns, row_groups;
};

// Copies the factors of several small products to shared memory. They must have the dtype of out,
// which is not a half type.
DeviceFunction<StagedGemmArguments> staged_gemm(oprack_dtype dtype, size_t shared_bytes);

// How the eight warps of a block of `widened_gemm` share its tile. Those with one place share k.
struct WidenedTile {
  static constexpr int warp_rows = 32, warp_columns = 16;
  int warps_down = 1, warps_across = 1;
};

struct WidenedArguments {
  GemmArguments gemm;
  WidenedTile tile;
};

// For factors of c64, on compute capability 9.0.
DeviceFunction<WidenedArguments> widened_gemm();

// A grid for the functions that have one thread for each element.
inline dim3 elementwise_grid(const GemmFunction& function, const GemmArguments& arguments) {
  const int64_t elements = arguments.batch * arguments.m * arguments.n;
  return grid_of(std::min(sdk::ceil_div(elements, function.threads()), max_grid_x));
}

}  // namespace oprack::blas::cuda
