// Triangular products and systems of any size, as leaves and gemm.
#pragma once

#include "cuda/common/sequence.hpp"
#include "cuda/triangular/kernels.hpp"
#include "cuda/vector/kernels.hpp"

namespace oprack::blas::cuda {

// The update that copies a block.
inline UpdateArguments copy_of(const Block& from, const Block& to, const sdk::Launch& launch) {
  UpdateArguments copy;
  copy.m = to.height();
  copy.n = to.width();
  copy.batch = to.matrices().batch_count();
  copy.a = from.at(launch);
  copy.out = to.at(launch);
  return copy;
}

struct Triangular {
  enum Action { multiplies, solves };

  Action action;
  Block a;
  Triangle triangle;
  Diagonal diagonal;

  // The steps that replace x by a x, or by the solution of a y = x.
  void add_to(Sequence& sequence, const sdk::Request& request, const Block& x) const;
};

}  // namespace oprack::blas::cuda
