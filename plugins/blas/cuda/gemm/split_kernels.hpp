// The device functions before and after a complex product that runs on tensor cores as a real one
// in f16.
//
// A line is a row of a or a column of b. Each is scaled by a power of two to the top of f16's
// range. A number then becomes a high f16, and with three terms also a low one that holds the rest:
// x y is about low(x) high(y) + high(x) low(y) + high(x) high(y).
//
// Numbers far below the largest of their line lose bits to underflow. They are counted, which
// bounds the harm to each result, and results that may be harmed are computed again in f32.
#pragma once

#include "cuda/gemm/kernels.hpp"

namespace oprack::blas::cuda {

// Of the real parts and of the imaginary parts. It starts as zeros.
struct alignas(16) LineSummary {
  unsigned largest[2];  // the bits of a magnitude
  unsigned underflows[2];
};

// Lines, and steps along k, in a block of `survey` and of `split`. The halves are padded to this.
inline constexpr int split_tile = 32;
// Rows and columns in a block of `finish`.
inline constexpr int finish_tile = 4 * gemm_threads_per_side;

struct SplitArguments {
  GemmArguments gemm;
  int64_t matrix = 0;
  int terms = 1;
  float tolerance = 0;  // the relative error that underflow may add to a part of a result
  int64_t first_k = 0;
  int depth = 0;  // the steps along k that are split at once
  // These are by factor. A line's halves are `terms` runs of `depth` pairs. A line of b has two
  // sets of them, which give the real and the imaginary parts of the product.
  LineSummary* summaries[2] = {};
  void* halves[2] = {};
  // The scaled product, as row-major c64.
  void* product = nullptr;
  int64_t product_pitch = 0;
};

struct SplitFunctions {
  // Their grids run over tiles of lines, tiles of k and the two factors.
  DeviceFunction<SplitArguments> survey, split;
  // Undoes the scaling, mends and writes. Its grid runs over the columns and rows of tiles.
  DeviceFunction<SplitArguments> finish;
};
SplitFunctions split_functions();

}  // namespace oprack::blas::cuda
