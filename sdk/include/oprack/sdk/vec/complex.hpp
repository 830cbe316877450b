// vec<T> for complex numbers, held as a vec of real parts and a vec of imaginary parts.
#pragma once

#include "oprack/sdk/vec/real.hpp"

namespace oprack::sdk {

template <class T>
using complex_vec = vec<complex<T>>;

/// A real number or a real `vec<T>`. It is not promoted to complex, so an infinite part of the
/// other operand is never multiplied by an imaginary zero.
template <class X, class T>
concept RealOperand = Number<X> || is_same<X, vec<T>>;

namespace detail {

template <class T>
OPRACK_INLINE complex_vec<T> divide(complex_vec<T> a, complex_vec<T> b);

}  // namespace detail

template <class T>
struct vec<complex<T>> {
  static_assert(Real<T>, "vec<T> takes a compute type: use vec<compute_t<T>>");

  using element = complex<T>;
  using mask_type = mask<T>;
  static constexpr int lanes = vec<T>::lanes;

  vec<T> re;
  vec<T> im;

  vec() = default;
  OPRACK_INLINE vec(vec<T> real_part, vec<T> imaginary_part) : re(real_part), im(imaginary_part) {}
  OPRACK_INLINE vec(complex<T> value) : re(value.re), im(value.im) {}
  template <RealOperand<T> X>
  OPRACK_INLINE vec(X real_part) : re(real_part), im(0) {}

  OPRACK_INLINE friend vec operator+(vec a, vec b) { return {a.re + b.re, a.im + b.im}; }
  OPRACK_INLINE friend vec operator-(vec a, vec b) { return {a.re - b.re, a.im - b.im}; }
  OPRACK_INLINE friend vec operator*(vec a, vec b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  OPRACK_INLINE friend vec operator/(vec a, vec b) { return detail::divide(a, b); }
  OPRACK_INLINE friend vec operator-(vec z) { return {-z.re, -z.im}; }

  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator+(vec z, X x) {
    return {z.re + x, z.im};
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator+(X x, vec z) {
    return {x + z.re, z.im};
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator-(vec z, X x) {
    return {z.re - x, z.im};
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator-(X x, vec z) {
    return {x - z.re, -z.im};
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator*(vec z, X x) {
    return {z.re * x, z.im * x};
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator*(X x, vec z) {
    return z * x;
  }
  template <RealOperand<T> X>
  OPRACK_INLINE friend vec operator/(vec z, X x) {
    return {z.re / x, z.im / x};
  }

  OPRACK_INLINE friend mask_type operator==(vec a, vec b) { return a.re == b.re && a.im == b.im; }
  OPRACK_INLINE friend mask_type operator!=(vec a, vec b) { return !(a == b); }
};

template <class T>
OPRACK_INLINE complex_vec<T> select(mask<T> m, complex_vec<T> yes, operand<complex<T>> no) {
  return {select(m, yes.re, no.re), select(m, yes.im, no.im)};
}

template <class T>
OPRACK_INLINE complex_vec<T> fma(complex_vec<T> a, operand<complex<T>> b, operand<complex<T>> c) {
  return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
}

template <class T>
OPRACK_INLINE vec<T> real(complex_vec<T> z) {
  return z.re;
}

template <class T>
OPRACK_INLINE vec<T> imag(complex_vec<T> z) {
  return z.im;
}

template <class T>
OPRACK_INLINE complex_vec<T> conj(complex_vec<T> z) {
  return {z.re, -z.im};
}

/// True if either part is NaN.
template <class T>
OPRACK_INLINE mask<T> is_nan(complex_vec<T> z) {
  return is_nan(z.re) || is_nan(z.im);
}

/// True if either part is infinite, even where the other is NaN.
template <class T>
OPRACK_INLINE mask<T> is_inf(complex_vec<T> z) {
  return is_inf(z.re) || is_inf(z.im);
}

template <class T>
OPRACK_INLINE mask<T> is_finite(complex_vec<T> z) {
  return is_finite(z.re) && is_finite(z.im);
}

namespace detail {

/// `single` for f32 and `twice` for f64.
template <class T>
OPRACK_INLINE constexpr T by_precision(f64 single, f64 twice) {
  return static_cast<T>(is_same<T, f32> ? single : twice);
}

/// The magnitude of the larger part; meaningless if a part is NaN.
template <class T>
OPRACK_INLINE vec<T> larger_part(complex_vec<T> z) {
  return at_least(abs(z.re), abs(z.im));
}

/// Whether sums of numbers of this magnitude could overflow, or products lose bits to underflow.
template <class T>
OPRACK_INLINE mask<T> is_extreme(vec<T> magnitude) {
  return magnitude > by_precision<T>(0x1p125, 0x1p1021) ||
         magnitude < by_precision<T>(0x1p-100, 0x1p-960);
}

/// A power of four that scales an extreme magnitude into the safe range. It is 1 for any other
/// magnitude.
template <class T>
OPRACK_INLINE vec<T> safe_scale(vec<T> magnitude) {
  return select(is_extreme(magnitude), select(magnitude > 1, 0x1p-4, 0x1p60), 1);
}

/// Smith's method, which never squares the divisor.
template <class T>
OPRACK_INLINE complex_vec<T> divide(complex_vec<T> a, complex_vec<T> b) {
  OPRACK_RECORD_AS("elementwise.div", a, b);
  const auto turn = abs(b.re) < abs(b.im);
  a = select(turn, complex_vec<T>(a.im, -a.re), a);
  b = select(turn, complex_vec<T>(b.im, -b.re), b);
  vec<T> ratio = b.im / b.re;
  vec<T> unscale = 1;
  const vec<T> size = larger_part(a);
  if (any(is_extreme(size) || is_extreme(abs(b.re)))) {
    // 0/0 and inf/inf must not make NaN of x/0, which is infinite, or of x/inf, which is 0.
    ratio = select(b == 0 || (is_inf(b.re) && is_inf(b.im)), 0, ratio);
    b = {select(b.re == 0, 0, b.re), select(is_inf(b.im), 0, b.im)};
    const vec<T> a_scale = safe_scale(size);
    const vec<T> b_scale = safe_scale(abs(b.re));
    a = a * a_scale;
    b = b * b_scale;
    unscale = b_scale / a_scale;
  }
  const complex_vec<T> top(a.re + a.im * ratio, a.im - a.re * ratio);
  return top / (b.re + b.im * ratio) * unscale;
}

}  // namespace detail
}  // namespace oprack::sdk
