// The pack's device functions, and their arguments.
#pragma once

#include "common/copy.hpp"
#include "oprack/sdk/cuda.hpp"

namespace oprack::signal::cuda {

using sdk::cuda::DeviceFunction;

inline constexpr int block_threads = 256;
inline constexpr size_t max_pass_axes = 3;  // cuFFT's limit

// A block copies one tile. Its threads stand in rows of 2^lane_bits, and each takes a few columns.
struct CopyArguments {
  static constexpr int columns_per_thread = 4;

  CopyLoops loops;
  double scale;
  int lane_bits = 0;
  int64_t across = 1, down = 1;  // tiles in a matrix
  const void* from = nullptr;
  void* to = nullptr;
};
DeviceFunction<CopyArguments> copy_function(const Copy& copy);

// Packed half spectra of the shape [batch, planes, rows, length / 2 + 1].
struct SymmetryArguments {
  int64_t lines;  // batch planes rows
  int64_t planes, rows, length;
  void* spectra;
};
// Keeps the part of them that a real signal can have.
DeviceFunction<SymmetryArguments> symmetry_function(oprack_dtype part);

struct ConvolveArguments {
  // Odd, so that threads which are this far apart use different banks of shared memory.
  static constexpr int results_per_thread = 7;
  static constexpr int threads = 128;
  static constexpr int tile_results = results_per_thread * threads;

  struct Operand {
    void* data;
    bool is_complex;
    int64_t stride;
    int64_t batch_strides[OPRACK_MAX_RANK];
  };

  Operand signal, filter, out;
  oprack_dtype part;  // as it is stored
  int batch_rank;
  int64_t batch_shape[OPRACK_MAX_RANK];
  int64_t samples, taps;
  Kept kept;
  int64_t row_tiles, tiles;
};
DeviceFunction<ConvolveArguments> convolve_function(oprack_dtype compute);

}  // namespace oprack::signal::cuda
