// Imports the SDK's CUDA helpers, and adds the grid arithmetic that the pack's kernels share.
#pragma once

#include <bit>

#include "oprack/sdk/cuda.hpp"

namespace oprack::blas::cuda {

using sdk::cuda::all_lanes, sdk::cuda::max_grid_x, sdk::cuda::max_grid_yz, sdk::cuda::warp_size;
using sdk::cuda::check, sdk::cuda::grid_of, sdk::cuda::shared_memory_limit, sdk::cuda::stream_of;
using sdk::cuda::DeviceFunction;

// cuBLASLt's fastest algorithms need pointers and leading dimensions aligned to this many bytes.
inline constexpr uint32_t wide_alignment = 16;

// Rounds `count` up to a power of two, but not beyond `most`.
inline int power_of_two_for(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(count, most))));
}

// The number of blocks for `count` items at `each` per block. Declines the request if a grid
// cannot have so many.
inline int64_t blocks_for(int64_t count, int64_t each) {
  const int64_t blocks = sdk::ceil_div(count, each);
  if (blocks > max_grid_x) sdk::unsupported("it needs 2^31 blocks or more");
  return blocks;
}

}  // namespace oprack::blas::cuda
