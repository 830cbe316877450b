// The tests of ops/pivot.hpp for a pivot that is only rounding error, the search for a pivot,
// and the test for pivots of extreme range.
#pragma once

#include "cpu/common/numbers.hpp"
#include "ops/pivot.hpp"

namespace oprack::blas {

// Whether elimination has cancelled the input's element `given`, and left only `pivot` of it.
template <class T>
bool is_rounding_error(T pivot, T given) {
  real_t<T> magnitude = 0, bound = 0;
  for (int part = 0; part < parts<T>; ++part) {
    magnitude += std::abs(reals(&pivot)[part]);
    bound += pivot_tolerance<real_t<T>> * std::abs(reals(&given)[part]);
  }
  return magnitude < bound;
}

// Whether `read(row)` is 0 for each row in [first, end). The searches pass over NaN, so their
// finding 0 does not prove this.
template <class Read>
[[gnu::noinline]] bool are_all_zero(int64_t first, int64_t end, Read read) {
  while (first < end && is_zero(read(first))) ++first;
  return first == end;
}

// Cholesky's test, for real scalars or vectors. NaN fails it.
template <class T, class Value>
OPRACK_INLINE auto is_positive_pivot(Value pivot, Value given) {
  return (pivot > 0) & (pivot >= pivot_tolerance<real_t<T>> * given);
}

// The greatest magnitude that each lane has been offered, and the first row that had it. NaN never
// wins, so the result is always a valid row.
template <class T>
struct PivotSearch {
  Vec<T> row;
  Vec<T> magnitude{};

  OPRACK_INLINE void offer(Vec<T> other_magnitude, Vec<T> other_row) {
    row = other_magnitude > magnitude ? other_row : row;
    magnitude = larger(other_magnitude, magnitude);
  }
};

// The least and greatest of some magnitudes, as scalars or in each lane. wide_lu.hpp gives its use.
template <class Real, class Value = Real>
class MagnitudeRange {
 public:
  // NaN counts as 0, which is extreme.
  OPRACK_INLINE void include(Value magnitude) {
    magnitude = larger(magnitude, Value{});
    least_ = magnitude < least_ ? magnitude : least_;
    most_ = larger(magnitude, most_);
  }
  // Makes the range extreme if the magnitude is infinite or NaN.
  OPRACK_INLINE void note_overflow(Value magnitude) {
    least_ = magnitude <= Limits::max() ? least_ : Value{};
  }

  // Whether the magnitudes span over half of the positive exponents, or come within a significand's
  // length of either end of the normal range.
  OPRACK_INLINE auto is_extreme() const {
    constexpr Real widest = sizeof(Real) == 4 ? 0x1p64 : 0x1p512;
    constexpr Real floor = Limits::min() / Limits::epsilon();
    return (least_ < floor) | (most_ > 1 / floor) | (most_ > least_ * widest);
  }

 private:
  using Limits = std::numeric_limits<Real>;

  Value least_ = Value{} + Limits::infinity();
  Value most_{};
};

}  // namespace oprack::blas
