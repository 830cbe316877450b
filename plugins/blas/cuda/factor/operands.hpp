// The operands that inverse, solve and cholesky share, in the form that device functions take.
#pragma once

#include "cuda/common/matrices.hpp"
#include "oprack/sdk/kernel.hpp"

namespace oprack::blas::cuda {

// The top 16 bits of a noise level (see status.cuh), for kernels that overwrite their copy of a.
using PackedNoise = uint16_t;

struct FactorOperands {
  int n = 0;
  int64_t batch = 0;
  Matrices a, out, info;
  bool has_info = false;  // if not, the batch index of a failed matrix goes to `report`
  int64_t* report = nullptr;
  int64_t report_tag = 0;
  int a_input = 0, info_output = 0;  // positions in a launch

  FactorOperands() = default;
  template <class Problem>
  explicit FactorOperands(const Problem& problem)
      : n(checked_order(problem.n)),
        batch(problem.batch.count()),
        a(problem.a, problem.batch, Problem::a_operand),
        out(problem.out, problem.batch, Problem::out_operand),
        info({}, problem.batch, Problem::info_operand),
        has_info(problem.has_info),
        a_input(problem.a_input),
        info_output(problem.info_output) {}

  // Returns a copy with a launch's pointers.
  FactorOperands bind(const sdk::Launch& launch) const {
    FactorOperands bound = *this;
    bound.a.point_at(launch.input(a_input));
    bound.out.point_at(launch.output());
    bound.info.point_at(has_info ? launch.output(info_output) : nullptr);
    bound.report = launch.raw().report;
    bound.report_tag = launch.raw().report_tag;
    return bound;
  }
};

}  // namespace oprack::blas::cuda
