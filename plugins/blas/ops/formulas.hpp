// The per-element functions of scal, axpy and rot.
#pragma once

#include "oprack/sdk/formula/function.hpp"

namespace oprack::blas::formulas {

using sdk::vec;

// Adds i alpha.im x to `sum`. A real alpha skips this, so that an infinite part is not multiplied
// by 0.
template <class T>
OPRACK_INLINE vec<T> add_imaginary_term(vec<T> sum, vec<T> x, vec<T> alpha) {
  if (all(alpha.im == 0)) return sum;
  return {fma(x.im, -alpha.im, sum.re), fma(x.re, alpha.im, sum.im)};
}

template <class T>
OPRACK_INLINE vec<T> scal(vec<T> x, vec<T> alpha) {
  if constexpr (sdk::is_complex<T>) {
    return add_imaginary_term(x * alpha.re, x, alpha);
  } else {
    return x * alpha;
  }
}

// Returns alpha x + y, with no special case for alpha = 0.
template <class T>
OPRACK_INLINE vec<T> scaled_sum(vec<T> x, vec<T> y, vec<T> alpha) {
  if constexpr (sdk::is_complex<T>) {
    return add_imaginary_term<T>({fma(x.re, alpha.re, y.re), fma(x.im, alpha.re, y.im)}, x, alpha);
  } else {
    return fma(x, alpha, y);
  }
}

template <class T>
OPRACK_INLINE vec<T> axpy(vec<T> x, vec<T> y, vec<T> alpha) {
  return all(alpha == vec<T>(0)) ? y : scaled_sum(x, y, alpha);
}

template <class T>
OPRACK_INLINE vec<T> rotated_x(vec<T> x, vec<T> y, vec<T> c, vec<T> s) {
  return scaled_sum(y, x * real(c), s);
}

template <class T>
OPRACK_INLINE vec<T> rotated_y(vec<T> x, vec<T> y, vec<T> c, vec<T> s) {
  return scaled_sum(x, y * real(c), -conj(s));
}

OPRACK_FUNCTION(Scal, scal);
OPRACK_FUNCTION(Axpy, axpy);
OPRACK_FUNCTION(RotatedX, rotated_x);
OPRACK_FUNCTION(RotatedY, rotated_y);

}  // namespace oprack::blas::formulas
