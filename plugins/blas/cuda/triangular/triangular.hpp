// Triangular products and systems of any size. The triangle is halved recursively: gemm handles
// the off-diagonal blocks, and a leaf kernel handles the small triangles on the diagonal. Leaves
// solve by substitution, never by an explicit inverse, so the solver is backward stable.
#pragma once

#include "cuda/common/blocks.hpp"

namespace oprack::blas::cuda {

struct Triangular {
  enum Action { multiplies, solves };

  Action action;
  Block a;
  Triangle triangle;
  Diagonal diagonal;

  // Adds the steps that replace x by a x, or by the solution y of a y = x.
  void add_to(BlockSequence& sequence, const sdk::Request& request, const Block& x) const;
};

}  // namespace oprack::blas::cuda
