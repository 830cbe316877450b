// The tests of ops/pivot.hpp for a pivot that is only rounding error, and the search for a pivot.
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

}  // namespace oprack::blas
