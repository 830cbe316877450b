// The SDK's device functions, and the limits that the pack's kernels share.
#pragma once

#include <bit>

#include "oprack/sdk/cuda.hpp"

namespace oprack::blas::cuda {

using sdk::cuda::all_lanes, sdk::cuda::max_grid_x, sdk::cuda::max_grid_yz, sdk::cuda::warp_size;
using sdk::cuda::check, sdk::cuda::grid_of, sdk::cuda::shared_memory_limit, sdk::cuda::stream_of;
using sdk::cuda::DeviceFunction;

// cuBLASLt's fastest algorithms need this of pointers and leading dimensions.
inline constexpr uint32_t wide_alignment = 16;
inline constexpr int64_t workspace_alignment = 256;

// The least power of two that is not below `count`, or `most` if that is less.
inline int power_of_two_for(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(count, most))));
}

// The blocks that take `count` things, `each` at a time. Declines more than a grid can have.
inline int64_t blocks_for(int64_t count, int64_t each) {
  const int64_t blocks = sdk::ceil_div(count, each);
  if (blocks > max_grid_x) sdk::unsupported("it needs 2^31 blocks or more");
  return blocks;
}

}  // namespace oprack::blas::cuda
