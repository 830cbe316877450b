// What the inverse kernels share: a step of Gauss-Jordan elimination, and a launch's operands.
//
// Elimination works in place. Once column k is cleared, its storage holds the column of the inverse
// that belongs to the input row which was swapped to position k.
//
// Both kernels eliminate a narrow panel of columns and then update the other columns with products.
// Let the panel's diagonal block be L U. The update must apply inv(L) and then inv(U). Multiplying
// by the explicit inverse of L U takes the same work, but the residual a x - I then grows with the
// condition number of that block.
//
// An overflow spreads along its row to all later columns, so the last column reveals it.
#pragma once

#include "cpu/common/split.hpp"
#include "cpu/factor/wide_lu.hpp"

namespace oprack::blas {

// Clears column k of `count` adjacent rows with the pivot row, and leaves the negated multipliers
// in that column. It updates `width` columns of rows that are `stride` apart.
template <class T>
OPRACK_INLINE void eliminate_rows(Split<T>* rows, int64_t count, int64_t width, int64_t k,
                                  const Split<T>* pivot_row, const Divisor<T>& divisor,
                                  int64_t stride) {
  for (; count >= 2; count -= 2, rows += 2 * stride) {
    const Split<T> upper = divisor.negated_quotient(rows[k]);
    const Split<T> lower = divisor.negated_quotient(rows[stride + k]);
    for (int64_t j = 0; j < width; ++j) {
      const Split<T> x = pivot_row[j];
      rows[j].set(rows[j].plus_product(upper, x));
      rows[stride + j].set(rows[stride + j].plus_product(lower, x));
    }
    rows[k].set(upper);
    rows[stride + k].set(lower);
  }
  if (count > 0) {
    const Split<T> multiplier = divisor.negated_quotient(rows[k]);
    for (int64_t j = 0; j < width; ++j) rows[j].set(rows[j].plus_product(multiplier, pivot_row[j]));
    rows[k].set(multiplier);
  }
}

class InverseBatch : public InverseProblem {
 public:
  using InverseProblem::InverseProblem;

  Matrix input(const sdk::Launch& launch, int64_t index) const {
    return {launch.input(a_input), a, batch.offset(a_operand, index)};
  }
  Matrix output(const sdk::Launch& launch, int64_t index) const {
    return {launch.output(), out, batch.offset(out_operand, index)};
  }

  // Inverts one matrix of extreme range, and returns its status.
  template <class T>
  [[gnu::noinline]] int32_t invert_widely(const sdk::Launch& launch, int64_t index,
                                          char* scratch) const {
    const WideLu<T> lu(input(launch, index), n, scratch);
    const Matrix inverse = output(launch, index);
    for (int64_t j = 0; j < n; ++j) {
      lu.solve([&](int64_t i) { return i == j ? one<T> : T{}; },
               [&](int64_t i, T x) { scatter(&x, 1, 1, 1, inverse.from(i, j)); });
    }
    return lu.info();
  }
};

}  // namespace oprack::blas
