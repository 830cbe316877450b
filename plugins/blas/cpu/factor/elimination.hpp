// What the inverse kernels share: a step of Gauss-Jordan elimination, and a launch's operands.
//
// Elimination works in place: once column k is cleared, it holds the column of the inverse that
// belongs to the row which was swapped to k.
#pragma once

#include "cpu/common/view.hpp"

namespace oprack::blas {

// One element in each lane, with real and imaginary parts in registers of their own.
template <class T>
struct Split {
  Vec<T> part[parts<T>];

  static Split all(T x) {
    Split result;
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] = broadcast(reals(&x)[i]);
    return result;
  }

  // Plain assignment may copy in halves of a vector, which stalls the next load.
  OPRACK_INLINE void set(const Split& x) {
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) part[i] = x.part[i];
  }
  T lane(int64_t index) const {
    T x;
    for (int i = 0; i < parts<T>; ++i) reals(&x)[i] = scalars(i)[index];
    return x;
  }
  void set_lane(int64_t index, T x) {
    for (int i = 0; i < parts<T>; ++i) scalars(i)[index] = reals(&x)[i];
  }
  real_t<T>* scalars(int i = 0) { return reinterpret_cast<real_t<T>*>(part + i); }
  const real_t<T>* scalars(int i = 0) const { return reinterpret_cast<const real_t<T>*>(part + i); }

  // LAPACK's measure of a pivot.
  OPRACK_INLINE Vec<T> magnitude() const {
    if constexpr (is_complex<T>) return abs(part[0]) + abs(part[1]);
    return abs(part[0]);
  }

  // This plus x y.
  OPRACK_INLINE Split plus_product(const Split& x, const Split& y) const {
    if constexpr (is_complex<T>) {
      return {{subtract_product(x.part[1], y.part[1], add_product(x.part[0], y.part[0], part[0])),
               add_product(x.part[1], y.part[0], add_product(x.part[0], y.part[1], part[1]))}};
    } else {
      return {{add_product(x.part[0], y.part[0], part[0])}};
    }
  }
};

// Divides by a pivot without squaring it, which could overflow. The pivot over itself is exactly 1,
// so a repeated row cancels exactly and is found to be singular.
template <class T>
class Divisor {
 public:
  OPRACK_INLINE explicit Divisor(const Split<T>& pivot) {
    if constexpr (is_complex<T>) {
      const Vec<T> re = abs(pivot.part[0]), im = abs(pivot.part[1]);
      const Vec<T> size = power_of_two_below(re > im ? re : im);
      direction_ = {{pivot.part[0] / size, pivot.part[1] / size}};
    }
    negated_length_ = -rotate(pivot).part[0];
  }

  // -x / pivot.
  OPRACK_INLINE Split<T> negated_quotient(const Split<T>& x) const {
    Split<T> result = rotate(x);
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] /= negated_length_;
    return result;
  }
  OPRACK_INLINE Split<T> reciprocal() const {
    return negated_quotient({{broadcast<real_t<T>>(-1)}});
  }

 private:
  // Multiplies by the conjugate of the pivot's direction.
  OPRACK_INLINE Split<T> rotate(const Split<T>& x) const {
    if constexpr (is_complex<T>) {
      const auto& [re, im] = direction_.part;
      return {{x.part[0] * re + x.part[1] * im, x.part[1] * re - x.part[0] * im}};
    } else {
      return x;
    }
  }

  Split<T> direction_{};  // of a complex pivot
  Vec<T> negated_length_;
};

// Clears column k of `count` adjacent rows with the pivot row, and leaves the multipliers there.
// The rows are `stride` apart, or `width` if that is 0.
template <class T>
OPRACK_INLINE void eliminate_rows(Split<T>* rows, int64_t count, int64_t width, int64_t k,
                                  const Split<T>* pivot_row, const Divisor<T>& divisor,
                                  int64_t stride = 0) {
  if (stride == 0) stride = width;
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

// The greatest magnitude that each lane has been offered, and the first row that had it. NaN never
// wins, so the row is always one of those given.
template <class T>
struct PivotSearch {
  Vec<T> row;
  Vec<T> magnitude{};

  OPRACK_INLINE void offer(Vec<T> other_magnitude, Vec<T> other_row) {
    row = other_magnitude > magnitude ? other_row : row;
    magnitude = other_magnitude > magnitude ? other_magnitude : magnitude;
  }
};

class InverseBatch : public InverseProblem {
 public:
  using InverseProblem::InverseProblem;

  Matrix input(const sdk::Launch& launch, int64_t index) const {
    return {launch.input(0), a, batch.offset(a_operand, index)};
  }
  Matrix output(const sdk::Launch& launch, int64_t index) const {
    return {launch.output(inverse_out), out, batch.offset(out_operand, index)};
  }
};

}  // namespace oprack::blas

// Registers one kernel class for both inverse operators.
#define OPRACK_INVERSE_KERNEL(Kernel, ...)                                   \
  OPRACK_KERNEL(Kernel, .op = "blas.inverse", __VA_ARGS__, .in_place = "a"); \
  OPRACK_KERNEL(Kernel, .op = "blas.inverse_ex", __VA_ARGS__, .in_place = "a")
