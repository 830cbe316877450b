// What the kernels of gemm share: the problem in the form that device functions take.
#pragma once

#include "cuda/gemm/kernels.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas::cuda {

GemmArguments arguments_of(const GemmProblem& problem);
// The vectors are matrices of one column.
GemmArguments arguments_of(const GemvProblem& problem);

// A planned problem. It is transposed if need be, so that the rows of out are its dense axis.
class OrientedGemm {
 public:
  explicit OrientedGemm(const GemmArguments& problem);
  explicit OrientedGemm(const GemmProblem& problem) : OrientedGemm(arguments_of(problem)) {}

  const GemmArguments& arguments() const { return arguments_; }
  // With a launch's pointers and scalars.
  GemmArguments bind(const sdk::Launch& launch) const;

 private:
  GemmArguments arguments_;
  bool transposed_;
};

}  // namespace oprack::blas::cuda
