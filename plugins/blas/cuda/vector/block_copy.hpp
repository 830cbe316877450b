// Copies between blocks, as a special case of the matrix update.
#pragma once

#include "cuda/common/blocks.hpp"
#include "cuda/vector/kernels.hpp"

namespace oprack::blas::cuda {

inline UpdateArguments copy_of(const Block& from, const Block& to, const sdk::Launch& launch) {
  UpdateArguments copy;
  copy.m = to.height();
  copy.n = to.width();
  copy.batch = to.matrices().batch_count();
  copy.a = from.at(launch);
  copy.out = to.at(launch);
  return copy;
}

}  // namespace oprack::blas::cuda
