// The parts of one elimination step with partial pivoting, on rows that are held in registers.
//
// A row is open until it has given a pivot. Each step picks the open row with the largest element
// in its column, and subtracts multiples of that pivot row from other rows: from the open rows in
// LU, and from all other rows in Gauss-Jordan.
//
// Gauss-Jordan inverts in place: the eliminated column is replaced by the column of the identity
// that the step fills in. Rows are not swapped, and are divided by their pivots only at the end. If
// step s takes pivot p(s) from row r(s), then element (r(s), t) of the eliminated matrix, divided
// by p(s), is element (s, r(t)) of the inverse.
#pragma once

#include "cuda/common/division.cuh"
#include "cuda/factor/status.cuh"

namespace oprack::blas::cuda {

// A key orders pivots by |re| + |im|, with NaN greatest. It keeps 21 significant bits of a double.
using PivotKey = unsigned;
inline constexpr PivotKey no_candidate = 0;
inline constexpr PivotKey zero_pivot = 1;

OPRACK_DEVICE PivotKey pivot_key(f32 x) { return (__float_as_uint(x) & INT32_MAX) + zero_pivot; }
OPRACK_DEVICE PivotKey pivot_key(f64 x) {
  const unsigned magnitude = __double2hiint(x) & INT32_MAX;
  return max(magnitude, __double2loint(x) != 0 ? 1U : 0U) + zero_pivot;
}
template <class R>
OPRACK_DEVICE PivotKey pivot_key(complex<R> x) {
  return pivot_key(magnitude(x));
}

struct Candidate {
  PivotKey key = no_candidate;
  int place = 0;

  OPRACK_DEVICE void consider(PivotKey other_key, int other_place) {
    if (other_key > key) *this = {other_key, other_place};
  }
};

// The greatest key in each group of `lanes` lanes, and the first lane of the group to hold it.
OPRACK_DEVICE Candidate best_lane(PivotKey key, int lanes = warp_size) {
  PivotKey best = key;
  if (lanes == warp_size) {
    best = __reduce_max_sync(all_lanes, key);
  } else {
#pragma unroll
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      best = max(best, __shfl_xor_sync(all_lanes, best, distance));
    }
  }
  const unsigned first_of_group = threadIdx.x % warp_size & -lanes;
  return {best, __ffs(__ballot_sync(all_lanes, key == best) >> first_of_group) - 1};
}

// A thread's part of a row, aligned for vector loads and stores.
template <class T, int width>
struct Line {
  Pack<T> packs[width / Pack<T>::size];

  OPRACK_DEVICE T& operator[](int i) { return packs[i / Pack<T>::size].at[i % Pack<T>::size]; }
  OPRACK_DEVICE const T& operator[](int i) const {
    return packs[i / Pack<T>::size].at[i % Pack<T>::size];
  }
};

// `height` rows of `width` columns. Each step eliminates the first column and rotates it to the
// end. All indices are then constants, so the rows stay in registers without unrolling the steps.
template <class T, int height, int width>
struct Rows {
  using Row = Line<T, width>;
  Row rows[height];

  // Returns the best pivot among the open rows, which `open` has as bits. A candidate below
  // `noise_of(i)`, the noise level of row i, is first set to 0.
  template <class Noise>
  OPRACK_DEVICE Candidate best_row(unsigned open, Noise noise_of) {
    Candidate best;
#pragma unroll
    for (int i = 0; i < height; ++i) {
      const bool is_open = open >> i & 1;
      rows[i][0] = without_noise(rows[i][0], is_open ? noise_of(i) : 0);
      best.consider(is_open ? pivot_key(rows[i][0]) : no_candidate, i);
    }
    return best;
  }

  OPRACK_DEVICE void copy(int index, Row& row) const {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (i == index) row = rows[i];
    }
  }

  // The multiple of the pivot row to subtract from each row. `taken` is the index of the pivot row
  // in this thread, or -1.
  OPRACK_DEVICE void find_multipliers(T (&multipliers)[height], T pivot, int taken) const {
    const PivotDivision<T> over_pivot(pivot);
#pragma unroll
    for (int i = 0; i < height; ++i) {
      multipliers[i] = select(i == taken, T{}, over_pivot(rows[i][0]));
    }
  }

  // Subtracts multiples of the pivot row, and rotates the columns.
  OPRACK_DEVICE void subtract(const T (&multipliers)[height], const Row& pivot_row) {
    T last[height];
#pragma unroll
    for (int j = 0; j < width; j += Pack<T>::size) {
      const Pack<T> pack = pivot_row.packs[j / Pack<T>::size];
#pragma unroll
      for (int column = j; column < j + Pack<T>::size; ++column) {
#pragma unroll
        for (int i = 0; i < height; ++i) {
          (column > 0 ? rows[i][column - 1] : last[i]) =
              multiply_subtract(multipliers[i], pack.at[column - j], rows[i][column]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < height; ++i) rows[i][width - 1] = last[i];
  }

  // Ends a Gauss-Jordan step: replaces the eliminated column by the step's column of the identity.
  OPRACK_DEVICE void bring_in_identity(const T (&multipliers)[height], int taken) {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      rows[i][width - 1] = select(i == taken, from_parts<T>(1), negate(multipliers[i]));
    }
  }

  // An LU step: only open rows change, and they keep their multipliers as elements of L. The
  // columns of earlier steps must be 0 in the pivot row.
  OPRACK_DEVICE void eliminate_open(const Row& pivot_row, unsigned open) {
    T multipliers[height], kept[height];
    find_multipliers(multipliers, pivot_row[0], -1);
#pragma unroll
    for (int i = 0; i < height; ++i) {
      kept[i] = select(open >> i & 1, multipliers[i], rows[i][0]);
      multipliers[i] = select(open >> i & 1, multipliers[i], T{});
    }
    subtract(multipliers, pivot_row);
#pragma unroll
    for (int i = 0; i < height; ++i) rows[i][width - 1] = kept[i];
  }
};

}  // namespace oprack::blas::cuda
