// The rare path of inverse and solve, for a matrix whose magnitudes are so extreme that elimination
// may overflow or underflow although the result is representable.
//
// Elimination forms ratios between rows, and Gauss-Jordan also between columns. Each kernel runs in
// the matrix's own type and notes the range of its pivots, which costs almost nothing. If that
// range is extreme, and the range of the elements is too, the kernel discards its result and
// repeats the work by LU factorisation in a type with a wider exponent.
//
// Equilibration would be faster, but scaling by row and column maxima can turn a well-conditioned
// sparse matrix into a singular one.
#pragma once

#include <numeric>

#include "cpu/common/view.hpp"
#include "cpu/factor/pivots.hpp"

namespace oprack::blas {

template <class T>
class WideLu {
 public:
  // Whether the elements are finite and of extreme range. An ordinary matrix that is singular has
  // an extreme pivot too, but fails this test.
  [[gnu::noinline]] static bool is_needed(const Matrix& a, int64_t n) {
    MagnitudeRange<real_t<T>> range;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        const T x = read_element<T>(a, i, j);
        const auto re = std::abs(reals(&x)[0]), im = std::abs(reals(&x)[parts<T> - 1]);
        if (!std::isfinite(re) || !std::isfinite(im)) return false;
        if (!is_zero(x)) range.include(std::max(re, im));
      }
    }
    return range.is_extreme();
  }

  static int64_t scratch_bytes(int64_t n) {
    return round_up(n * ((n + 1) * int64_t{sizeof(Wide)} + int64_t{sizeof(int32_t)}), line_bytes);
  }

  // Factors `a` with partial pivoting, by the rule of ops/pivot.hpp. It keeps no reference to `a`.
  [[gnu::noinline]] WideLu(const Matrix& a, int64_t n, void* scratch)
      : n_(n),
        lu_{static_cast<Wide*>(scratch), n},
        column_(lu_.data + n * n),
        origins_(reinterpret_cast<int32_t*>(column_ + n)) {
    std::iota(origins_, origins_ + n, 0);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) lu_(i, j) = converted<Wide>(read_element<T>(a, i, j));
    }
    for (int64_t k = 0; k < n; ++k) {
      swap_in_pivot(a, k);
      for (int64_t i = k + 1; i < n; ++i) {
        const Wide multiplier = lu_(i, k) = quotient(lu_(i, k), lu_(k, k));
        for (int64_t j = k + 1; j < n; ++j) {
          lu_(i, j) = minus_product(lu_(i, j), multiplier, lu_(k, j));
        }
      }
    }
  }

  // LAPACK's status: 0, or the position from 1 of the first column that had no pivot.
  int32_t info() const { return info_; }

  // Solves for one right-hand side. Every `read(row)` comes before the first `write(row, value)`.
  template <class Read, class Write>
  [[gnu::noinline]] void solve(Read read, Write write) const {
    for (int64_t i = 0; i < n_; ++i) {
      column_[i] = remainder(converted<Wide>(read(origins_[i])), i, {0, i});
    }
    for (int64_t i = n_ - 1; i >= 0; --i) {
      column_[i] = quotient(remainder(column_[i], i, {i + 1, n_}), lu_(i, i));
      write(i, converted<T>(column_[i]));
    }
  }

 private:
  using Real = std::conditional_t<sizeof(real_t<T>) == 4, double, long double>;
  using Wide = std::conditional_t<is_complex<T>, sdk::complex<Real>, Real>;
  static_assert(std::numeric_limits<Real>::max_exponent >=
                8 * std::numeric_limits<real_t<T>>::max_exponent);

  template <class To, class From>
  static To converted(From x) {
    if constexpr (is_complex<T>) {
      return {static_cast<decltype(To::re)>(x.re), static_cast<decltype(To::im)>(x.im)};
    } else {
      return static_cast<To>(x);
    }
  }

  static Real magnitude(Wide x) {
    if constexpr (is_complex<T>) {
      return std::abs(x.re) + std::abs(x.im);
    } else {
      return std::abs(x);
    }
  }

  static Wide minus_product(Wide sum, Wide x, Wide y) {
    if constexpr (is_complex<T>) {
      return {sum.re - (x.re * y.re - x.im * y.im), sum.im - (x.re * y.im + x.im * y.re)};
    } else {
      return sum - x * y;
    }
  }

  // The wide exponent leaves room to square the divisor.
  static Wide quotient(Wide x, Wide divisor) {
    if constexpr (is_complex<T>) {
      const Real square = divisor.re * divisor.re + divisor.im * divisor.im;
      return {(x.re * divisor.re + x.im * divisor.im) / square,
              (x.im * divisor.re - x.re * divisor.im) / square};
    } else {
      return x / divisor;
    }
  }

  // Subtracts from `sum` the product of part of a row of the factors with the solution so far.
  Wide remainder(Wide sum, int64_t row, Span columns) const {
    for (int64_t j = columns.begin; j < columns.end; ++j) {
      sum = minus_product(sum, lu_(row, j), column_[j]);
    }
    return sum;
  }

  void swap_in_pivot(const Matrix& a, int64_t k) {
    int64_t best = k;
    for (int64_t i = k; i < n_; ++i) {
      const Real given = magnitude(converted<Wide>(read_element<T>(a, origins_[i], k)));
      if (magnitude(lu_(i, k)) < pivot_tolerance<real_t<T>> * given) lu_(i, k) = Wide{};
      if (magnitude(lu_(i, k)) > magnitude(lu_(best, k))) best = i;
    }
    if (info_ == 0 && magnitude(lu_(best, k)) == 0) info_ = static_cast<int32_t>(k + 1);
    if (best == k) return;
    std::swap_ranges(&lu_(k, 0), &lu_(k, 0) + n_, &lu_(best, 0));
    std::swap(origins_[k], origins_[best]);
  }

  int64_t n_;
  View<Wide> lu_;
  Wide* column_;      // the solution in progress
  int32_t* origins_;  // the row of the input that the swaps have brought to each row
  int32_t info_ = 0;
};

}  // namespace oprack::blas
