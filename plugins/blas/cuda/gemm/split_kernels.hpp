// The device functions that run before and after a real f16 product on tensor cores, so that it
// computes a complex product.
//
// A line is a row of a or a column of b. Each line is scaled by a power of two to the top of f16's
// range. Each number is then split into a high f16 and, in the three-term method, a low f16 that
// holds the remainder: x y is about low(x) high(y) + high(x) low(y) + high(x) high(y).
//
// Numbers far below the largest of their line lose bits to underflow. Counting those numbers gives
// an error bound for each result. A result whose bound is too large is recomputed in f32.
#pragma once

#include "cuda/gemm/kernels.hpp"

namespace oprack::blas::cuda {

// Index 0 is for a line's real parts, and index 1 for its imaginary parts. All fields start as 0.
struct alignas(16) LineSummary {
  unsigned largest[2];  // the bits of a magnitude
  unsigned underflows[2];
};

// A block of `survey` or `split` takes this many lines and this many values of k. The f16 copies
// are padded to a multiple of it.
inline constexpr int split_tile = 32;
// Rows and columns in a block of `finish`.
inline constexpr int finish_tile = 4 * gemm_threads_per_side;

struct SplitArguments {
  GemmArguments gemm;
  int64_t matrix = 0;
  int terms = 1;
  float tolerance = 0;  // the relative error that underflow may add to a part of a result
  int64_t first_k = 0;
  int depth = 0;  // the values of k in one slice
  // Index 0 is for a, and index 1 for b. The f16 copy of a line has `terms` runs of `depth` complex
  // numbers. A line of b has two copies: one gives the product's real part, and the other its
  // imaginary part.
  LineSummary* summaries[2] = {};
  void* halves[2] = {};
  // The scaled product, as row-major c64.
  void* product = nullptr;
  int64_t product_pitch = 0;
};

struct SplitFunctions {
  // `survey` fills the summaries, and `split` the f16 copies. Their grid is (tiles of lines, tiles
  // of k, 2 factors).
  DeviceFunction<SplitArguments> survey, split;
  // Undoes the scaling, recomputes doubtful results, and applies alpha and beta. Its grid is (tile
  // columns, tile rows).
  DeviceFunction<SplitArguments> finish;
};
SplitFunctions split_functions();

}  // namespace oprack::blas::cuda
