// Partial pivoting for the lanes kernels of inverse and solve, where each lane has its own pivots.
//
// The test for a pivot that is only rounding error needs an element of the input, which would be a
// gather at every step. So a vector test against each matrix's largest element comes first, and
// only the lanes that fail that test read their input.
#pragma once

#include <array>
#include <bit>

#include "cpu/common/split.hpp"
#include "cpu/factor/wide_lu.hpp"

namespace oprack::blas {

template <class T>
class LanePivots {
 public:
  using Real = real_t<T>;
  using V = Vec<T>;
  static constexpr int64_t largest = 48;  // rows; a set of rows must fit 64 bits

  // The swap of row k with each lane's pivot row.
  struct Swap {
    V row;
    uint64_t others;  // the set of all lanes' pivot rows, without row k

    // Calls `body(chosen, i)` for each row i of that set, with a mask of the lanes that chose it.
    template <class Body>
    OPRACK_INLINE void for_each_row(const Body& body) const {
      for (uint64_t rows = others; rows != 0; rows &= rows - 1) {
        const int i = std::countr_zero(rows);
        body(row == row_numbers[i], i);
      }
    }
  };

  // `a` holds the n x n inputs, in its first `count` lanes.
  OPRACK_INLINE LanePivots(const LaneView<T>& a, int64_t n, int64_t count) : n_(n), count_(count) {
    V greatest{};
    for (int64_t i = 0; i < n; ++i) {
      origins_[i].set({{broadcast(row_numbers[i])}});
      // Column 0 is left out, as nothing is subtracted from its candidates.
      V in_row{};
      for (int64_t j = 1; j < n; ++j) in_row = larger(a(i, j).magnitude(), in_row);
      greatest = larger(in_row, greatest);
    }
    suspect_ = pivot_tolerance<Real> * greatest;
  }

  // LAPACK's status for each lane: 0, or the position from 1 of the first column that had no pivot.
  V info() const { return info_; }
  // The row of a lane's input that the swaps have brought to `row`.
  int64_t origin(int64_t row, int64_t lane) const {
    return static_cast<int64_t>(origins_[row].lane(lane));
  }

  // Chooses the pivots of column k, and calls `exchange(chosen, i)` to swap row k with row i in the
  // chosen lanes. `stored(lane)` gives the Matrix that holds a lane's input.
  template <class Stored, class Exchange>
  OPRACK_INLINE Swap swap_in(const LaneView<T>& a, int64_t k, const Stored& stored,
                             const Exchange& exchange) {
    PivotSearch<T> found = search(a, k);
    if (any_lane(found.magnitude <= suspect_)) [[unlikely]] {
      found = search_carefully(a, k, stored);
    }
    range_.include(found.magnitude);
    Swap swap{found.row, 0};
    for (int64_t lane = 0; lane < lanes<Real>; ++lane) {
      swap.others |= uint64_t{1} << static_cast<int>(swap.row[lane]);
    }
    swap.others &= ~(uint64_t{1} << k);
    swap.for_each_row([&](auto chosen, int64_t i) __attribute__((always_inline)) {
      origins_[k].swap_where(chosen, origins_[i]);
      exchange(chosen, i);
    });
    return swap;
  }

  OPRACK_INLINE void note_overflow(const Split<T>& x) { range_.note_overflow(x.magnitude()); }

  // After elimination, gives the set of lanes whose work WideLu must repeat.
  template <class Stored>
  OPRACK_INLINE uint32_t extreme_lanes(const Stored& stored) const {
    const auto is_extreme = range_.is_extreme();
    uint32_t chosen = 0;
    if (any_lane(is_extreme)) [[unlikely]] {
      for (int64_t lane = 0; lane < count_; ++lane) {
        if (is_extreme[lane] && WideLu<T>::is_needed(stored(lane), n_)) chosen |= 1U << lane;
      }
    }
    return chosen;
  }

 private:
  // Loading a row's number is cheaper than converting it.
  static constexpr auto row_numbers = [] {
    std::array<Real, largest> numbers{};
    for (int i = 0; i < largest; ++i) numbers[i] = static_cast<Real>(i);
    return numbers;
  }();

  OPRACK_INLINE PivotSearch<T> search(const LaneView<T>& a, int64_t k) const {
    V row = broadcast(row_numbers[k]);
    PivotSearch<T> found{row};
    for (int64_t i = k; i < n_; ++i, row += 1) found.offer(a(i, k).magnitude(), row);
    return found;
  }

  // Clears the largest candidates for as long as they are only rounding error, since a row of
  // smaller scale may hold a true pivot. A lane that is left with only zeros is singular.
  template <class Stored>
  [[gnu::noinline]] PivotSearch<T> search_carefully(LaneView<T> a, int64_t k, Stored stored) {
    for (;;) {
      const PivotSearch<T> found = search(a, k);
      bool has_cleared = false;
      for (int64_t lane = 0; lane < count_; ++lane) {
        if (info_[lane] != 0 || found.magnitude[lane] > suspect_[lane]) continue;
        const auto row = static_cast<int64_t>(found.row[lane]);
        const T pivot = a(row, k).lane(lane);
        if (is_zero(pivot)) {
          const auto read = [&](int64_t i) { return a(i, k).lane(lane); };
          if (are_all_zero(k, n_, read)) info_[lane] = static_cast<Real>(k + 1);
        } else if (is_rounding_error(pivot, read_element<T>(stored(lane), origin(row, lane), k))) {
          a(row, k).set_lane(lane, T{});
          has_cleared = true;
        }
      }
      if (!has_cleared) return found;
    }
  }

  int64_t n_, count_;
  V suspect_;  // a pivot above this magnitude cannot be only rounding error
  V info_{};
  MagnitudeRange<Real, V> range_;
  Split<Real> origins_[largest];
};

}  // namespace oprack::blas
