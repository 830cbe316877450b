// Strided copies on CUDA.
#pragma once

#include "common/copy.hpp"
#include "oprack/sdk/cuda.hpp"

namespace oprack::signal::cuda {

using sdk::cuda::DeviceFunction;
using sdk::cuda::grid_of;

inline constexpr int block_threads = 256;

// Lets a copy scale each transform of a batch in one of two ways. The copy's workspace holds a flag
// byte for each transform. Where the flag is 0, `otherwise` replaces the copy's own scale.
struct FlaggedScale {
  int rank;  // the number of trailing axes in one transform
  double otherwise;
};

std::unique_ptr<Step> plan_flagged_copy(const Copy& copy, const FlaggedScale& flagged);

// Declines the request if a grid cannot have that many blocks.
inline dim3 checked_grid(int64_t blocks) {
  if (blocks > sdk::cuda::max_grid_x) sdk::unsupported("it needs 2^31 blocks or more");
  return grid_of(blocks);
}

}  // namespace oprack::signal::cuda
