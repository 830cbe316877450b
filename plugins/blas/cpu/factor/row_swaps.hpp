// Partial pivoting for the blocked kernels of inverse and solve: chooses each pivot of one matrix,
// records the row swaps, and applies them to other columns later.
#pragma once

#include <numeric>

#include "cpu/factor/wide_lu.hpp"
#include "cpu/triangular/sweep.hpp"

namespace oprack::blas {

template <class T>
class RowSwaps {
 public:
  static int64_t scratch_size(int64_t n) { return 2 * n; }

  // `input` must keep its values until the last pivot is chosen.
  RowSwaps(const Matrix& input, int64_t n, int32_t* scratch)
      : input_(input), n_(n), partners_(scratch), origins_(scratch + n) {
    std::iota(origins_, origins_ + n, 0);
  }

  // LAPACK's status: 0, or the position from 1 of the first column that had no pivot.
  int32_t info() const { return info_; }
  // The row of the input that the swaps have brought to `row`.
  int64_t origin(int64_t row) const { return origins_[row]; }

  // Returns the pivot's row for column k, and records its swap with row k. The callbacks find the
  // row of the column's largest candidate, read the candidate in a row, and set it to 0. A
  // candidate that is only rounding error is cleared, since a row of smaller scale may hold a true
  // pivot.
  template <class Find, class Read, class Clear>
  OPRACK_INLINE int64_t choose(int64_t k, Find find_largest, Read read, Clear clear) {
    for (;;) {
      const int64_t row = find_largest();
      const T pivot = read(row);
      if (info_ == 0 && is_zero(pivot) && are_all_zero(k, n_, read))
        info_ = static_cast<int32_t>(k + 1);
      if (info_ == 0 && is_rounding_error(pivot, given(origins_[row], k))) {
        clear(row);
        continue;
      }
      range_.include(magnitude_of(pivot));
      partners_[k] = static_cast<int32_t>(row);
      std::swap(origins_[k], origins_[row]);
      return row;
    }
  }

  void note_overflow(T x) { range_.note_overflow(magnitude_of(x)); }
  // After elimination, tells whether WideLu must repeat the work.
  bool is_extreme() const { return range_.is_extreme() && WideLu<T>::is_needed(input_, n_); }

  // Applies the swaps of the columns `done` to `rows`, which begin at row 0.
  void apply(Span done, const Rows<T>& rows) const {
    const int64_t width = rows.width;
    for (int64_t i = done.begin; i < done.end; ++i) {
      T *const home = rows.from(i).data, *const away = rows.from(partners_[i]).data;
      for (int64_t j = 0; home != away && j < width; j += lanes<T>) {
        const Vec<T> leaving = load_up_to(home + j, width - j);
        store_up_to(home + j, load_up_to(away + j, width - j), width - j);
        store_up_to(away + j, leaving, width - j);
      }
    }
  }

 private:
  static real_t<T> magnitude_of(T x) {
    return std::abs(reals(&x)[0]) + (is_complex<T> ? std::abs(reals(&x)[parts<T> - 1]) : 0);
  }

  OPRACK_INLINE T given(int64_t row, int64_t column) const {
    if (input_.dtype != sdk::dtype_of<T>) return read_element<T>(input_, row, column);
    return input_.as<T>()[row * input_.row_stride + column * input_.column_stride];
  }

  Matrix input_;
  int64_t n_;
  int32_t* partners_;  // the row that was swapped with each row
  int32_t* origins_;
  int32_t info_ = 0;
  MagnitudeRange<real_t<T>> range_;
};

}  // namespace oprack::blas
