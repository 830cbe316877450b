// The parts of one Gauss-Jordan step on rows that are held in registers.
#pragma once

#include "cuda/common/numbers.cuh"
#include "cuda/factor/inverse_kernels.hpp"

namespace oprack::blas::cuda {

// Orders pivots by |re| + |im|, with NaN greatest. A double counts only to 21 significant bits.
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

// A thread's part of a row, as it lies in memory.
template <class T, int width>
struct Line {
  Pack<T> packs[width / Pack<T>::size];

  OPRACK_DEVICE T& operator[](int i) { return packs[i / Pack<T>::size].at[i % Pack<T>::size]; }
  OPRACK_DEVICE const T& operator[](int i) const {
    return packs[i / Pack<T>::size].at[i % Pack<T>::size];
  }
};

// `height` rows of `width` columns. Each step eliminates the first column and moves it to the end,
// so the loop over steps need not be unrolled for the rows to stay in registers.
template <class T, int height, int width>
struct Rows {
  using Row = Line<T, width>;
  Row rows[height];

  // Bit i of `open` says that row i may still give a pivot.
  OPRACK_DEVICE Candidate best_row(unsigned open) const {
    Candidate best;
#pragma unroll
    for (int i = 0; i < height; ++i) {
      best.consider(open >> i & 1 ? pivot_key(rows[i][0]) : no_candidate, i);
    }
    return best;
  }

  OPRACK_DEVICE void copy(int index, Row& row) const {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (i == index) row = rows[i];
    }
  }

  OPRACK_DEVICE void clear(int index) {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (i == index) rows[i] = Row{};
    }
  }

  // Moves a row out, leaving zeros, so that `step` puts its scaled copy there.
  OPRACK_DEVICE void take(int index, Row& pivot_row) {
    copy(index, pivot_row);
    clear(index);
  }

  // What to add of the pivot row to each row. `inverse` is the pivot's reciprocal, and `taken` is
  // its row's index here, or -1.
  OPRACK_DEVICE void find_multipliers(T (&multipliers)[height], T inverse, int taken) const {
#pragma unroll
    for (int i = 0; i < height; ++i) {
      multipliers[i] = i == taken ? inverse : multiply(negate(rows[i][0]), inverse);
    }
  }

  // If the first column is the pivot's, the multipliers take its place.
  OPRACK_DEVICE void step(const T (&multipliers)[height], const Row& pivot_row,
                          bool has_pivot_column) {
    T last[height];
#pragma unroll
    for (int j = 0; j < width; j += Pack<T>::size) {
      const Pack<T> pack = pivot_row.packs[j / Pack<T>::size];
#pragma unroll
      for (int column = j; column < j + Pack<T>::size; ++column) {
#pragma unroll
        for (int i = 0; i < height; ++i) {
          (column > 0 ? rows[i][column - 1] : last[i]) =
              multiply_add(multipliers[i], pack.at[column - j], rows[i][column]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < height; ++i) {
      rows[i][width - 1] = has_pivot_column ? multipliers[i] : last[i];
    }
  }

  // A step for a thread whose first column is the pivot's.
  OPRACK_DEVICE void eliminate(const Row& pivot_row, T inverse, int taken) {
    T multipliers[height];
    find_multipliers(multipliers, inverse, taken);
    step(multipliers, pivot_row, true);
  }

  // The same for LU factors: only open rows change, and they keep their elements of L. The columns
  // of earlier steps must be 0 in the pivot row.
  OPRACK_DEVICE void eliminate_open(const Row& pivot_row, T inverse, unsigned open) {
    T multipliers[height], kept[height];
#pragma unroll
    for (int i = 0; i < height; ++i) {
      kept[i] = open >> i & 1 ? multiply(rows[i][0], inverse) : rows[i][0];
      multipliers[i] = open >> i & 1 ? negate(kept[i]) : T{};
    }
    step(multipliers, pivot_row, true);
#pragma unroll
    for (int i = 0; i < height; ++i) rows[i][width - 1] = kept[i];
  }
};

OPRACK_DEVICE int* info_of(const EliminationOperands& arguments, int64_t matrix) {
  return static_cast<int*>(arguments.info.data) + arguments.info.batch_offset(matrix);
}

// Gives the result for a matrix: 0, or the position from 1 of its first zero pivot.
OPRACK_DEVICE void report_info(const EliminationOperands& arguments, int64_t matrix, int info) {
  if (arguments.has_info) {
    *info_of(arguments, matrix) = info;
  } else if (info != 0) {
    atomicMin(reinterpret_cast<long long*>(arguments.report), arguments.report_tag | matrix);
  }
}

}  // namespace oprack::blas::cuda
