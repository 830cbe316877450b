// Division that is safe over the whole exponent range.
//
// The textbook formulas are not: |p|^2 overflows for a large complex p, and 1 / p overflows for a
// subnormal p, even where x / p is an ordinary number. So each method here first scales by a power
// of two, which is exact. The three methods trade accuracy for speed.
#pragma once

#include "cuda/common/numbers.cuh"

namespace oprack::blas::cuda {

// The exponent e for which 2^e |x| lies in [1/4, 1/2), as far as 2^e is a normal number.
OPRACK_DEVICE int normalizing_exponent(f32 x) {
  return max(125 - (__float_as_int(x) >> 23 & 0xff), -126);
}
OPRACK_DEVICE int normalizing_exponent(f64 x) {
  return max(1021 - (__double2hiint(x) >> 20 & 0x7ff), -1022);
}
template <class R>
OPRACK_DEVICE int normalizing_exponent(complex<R> x) {
  return normalizing_exponent(fmax(fabs(x.re), fabs(x.im)));
}

template <class R>
OPRACK_DEVICE R power_of_two(int exponent) {
  if constexpr (sdk::is_same<R, f32>) {
    return __int_as_float((exponent + 127) << 23);
  } else {
    return __hiloint2double((exponent + 1023) << 20, 0);
  }
}

// Divides several numbers by one pivot, without branches. Each quotient gets one Newton correction,
// so p / p is exactly 1 and a repeated row cancels exactly. An infinite quotient comes out as NaN.
template <class T>
class PivotDivision {
 public:
  using R = sdk::real_t<T>;

  OPRACK_DEVICE explicit PivotDivision(T pivot)
      : scale_(power_of_two<R>(normalizing_exponent(pivot))), pivot_(times_real(pivot, scale_)) {
    if constexpr (sdk::is_complex<T>) {
      denominator_ = fma(pivot_.re, pivot_.re, pivot_.im * pivot_.im);
      reciprocal_ = approximate_reciprocal(denominator_);
    } else {
      reciprocal_ = approximate_reciprocal(pivot_);
      // A finite scaled pivot is below 4. Clamping an infinite one keeps its quotients 0.
      denominator_ = fabs(pivot_) > 4 ? 4 : pivot_;
    }
  }

  OPRACK_DEVICE T operator()(T x) const {
    x = times_real(x, scale_);
    if constexpr (sdk::is_complex<T>) {
      // The imaginary part uses no FMA, so that its two products cancel when x is the pivot.
      return {corrected(fma(x.re, pivot_.re, x.im * pivot_.im)),
              corrected(unfused_product(x.im, pivot_.re) - unfused_product(x.re, pivot_.im))};
    } else {
      return corrected(x);
    }
  }

  // Scales last, so that a subnormal result is rounded only once.
  OPRACK_DEVICE T reciprocal() const {
    return times_real(T{corrected(pivot_.re), corrected(-pivot_.im)}, scale_);
  }

 private:
  static OPRACK_DEVICE f32 unfused_product(f32 x, f32 y) { return __fmul_rn(x, y); }
  static OPRACK_DEVICE f64 unfused_product(f64 x, f64 y) { return __dmul_rn(x, y); }

  static OPRACK_DEVICE f32 approximate_reciprocal(f32 x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
  static OPRACK_DEVICE f64 approximate_reciprocal(f64 x) { return 1 / x; }

  OPRACK_DEVICE R corrected(R numerator) const {
    const R estimate = numerator * reciprocal_;
    return fma(fma(-estimate, denominator_, numerator), reciprocal_, estimate);
  }

  R scale_;
  T pivot_;
  R denominator_, reciprocal_;
};

// The most accurate method, for final results. It also scales the numerator, so it keeps subnormal
// quotients. With a real divisor it is IEEE division.
template <class R>
OPRACK_DEVICE R divide(R x, R divisor) {
  return x / divisor;
}
template <class R>
OPRACK_DEVICE complex<R> divide(complex<R> x, complex<R> divisor) {
  if (divisor.im == 0) return {x.re / divisor.re, x.im / divisor.re};
  const int above = normalizing_exponent(x), below = normalizing_exponent(divisor);
  const PivotDivision<complex<R>> division(times_real(divisor, power_of_two<R>(below)));
  const complex<R> quotient = division(times_real(x, power_of_two<R>(above)));
  return {ldexp(quotient.re, below - above), ldexp(quotient.im, below - above)};
}

// 1 / x, which scales a row of an inverse. It overflows only if that inverse does, or nearly does.
template <class R>
OPRACK_DEVICE R reciprocal(R x) {
  return 1 / x;
}
template <class R>
OPRACK_DEVICE complex<R> reciprocal(complex<R> x) {
  return PivotDivision<complex<R>>(x).reciprocal();
}

// The fastest method, for a long chain of dependent divisions: two multiplications, with an error
// of a few ulps. The scale is 1 unless the divisor's reciprocal would leave the normal range.
template <class T>
class Reciprocal {
 public:
  using R = sdk::real_t<T>;

  OPRACK_DEVICE explicit Reciprocal(T divisor) {
    constexpr R huge = sizeof(R) == 4 ? 0x1p120 : 0x1p1016;
    const R size = magnitude(divisor);
    scale_ = size > huge ? R(0x1p-8) : size < 1 / huge ? R(0x1p64) : R(1);
    inverse_ = reciprocal(times_real(divisor, scale_));
  }

  OPRACK_DEVICE T times(T x) const { return multiply(times_real(x, scale_), inverse_); }

 private:
  R scale_;
  T inverse_;
};

}  // namespace oprack::blas::cuda
