// Prefetches the matrices that the lanes kernel of inverse needs next, a few cache lines at a time
// while it computes.
#pragma once

#include "cpu/factor/elimination.hpp"

namespace oprack::blas {

class Lookahead {
 public:
  // Covers matrices [first, last) of the input or the output. It does nothing unless they are
  // contiguous.
  Lookahead(const InverseBatch& problem, const sdk::Launch& launch, int operand, int64_t first,
            int64_t last) {
    const int64_t count = std::min(last, problem.batch.count()) - first;
    const int64_t size = problem.n * problem.n;
    if (count <= 0 || problem.batch.rank != 1 || problem.batch.strides[operand][0] != size) return;
    const Matrix x = operand == InverseProblem::a_operand ? problem.input(launch, first)
                                                          : problem.output(launch, first);
    if ((problem.n - 1) * (x.row_stride + x.column_stride) != size - 1) return;
    next_ = x.data;
    end_ = next_ + count * size * sdk::size_of(x.dtype);
  }

  OPRACK_INLINE void fetch(int64_t lines) {
    const int64_t bytes = std::min<int64_t>(lines * line_bytes, end_ - next_);
    for (int64_t byte = 0; byte < bytes; byte += line_bytes) __builtin_prefetch(next_ + byte, 0, 2);
    next_ += bytes;
  }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace oprack::blas
