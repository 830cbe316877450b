// Converts a gemm or gemv problem to the form that the device functions take.
#pragma once

#include "cuda/gemm/kernels.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas::cuda {

// The vectors become matrices of one column.
GemmArguments arguments_of(const GemvProblem& problem);
GemmPositions positions_of(const GemvProblem& problem);

// A planned product, transposed if necessary so that out is row-major.
class OrientedGemm {
 public:
  explicit OrientedGemm(const GemmProblem& problem);
  explicit OrientedGemm(const GemvProblem& problem);

  const GemmArguments& arguments() const { return arguments_; }
  const GemmPositions& positions() const { return positions_; }

  // Returns the arguments with a launch's pointers and scalars.
  GemmArguments bind(const sdk::Launch& launch) const {
    GemmArguments bound = arguments_;
    positions_.bind(bound, launch);
    return bound;
  }

 private:
  void orient();

  GemmArguments arguments_;
  GemmPositions positions_;
};

}  // namespace oprack::blas::cuda
