// The reciprocal square root and the cube root.
#pragma once

#include "oprack/sdk/math/exponent.hpp"
#include "oprack/sdk/math/standard.hpp"

namespace oprack::sdk {

/// 1 / sqrt(x).
template <Real T>
OPRACK_INLINE vec<T> rsqrt(vec<T> x) {
  return 1 / sqrt(x);
}

#if OPRACK_ON_DEVICE

OPRACK_FROM_LIBRARY(cbrt)

#else

/// The cube root, which is exact for a perfect cube. The C library's is not, and its error
/// approaches 4 ULP in f64.
template <Real T>
OPRACK_INLINE vec<T> cbrt(vec<T> x) {
  OPRACK_RECORD_AS("math.cbrt", x);
  using namespace detail;
  const vec<T> a = abs(x);
  const auto [k, mantissa] = split(a);
  // a = 8^n b, where b = 2^spare mantissa and spare is -1, 0 or 1.
  const vec<T> shifted_n = fma(k, 1.0 / 3, shifter<T>);
  const vec<T> spare = fma(shifted_n - shifter<T>, -3, k);
  const vec<T> b = mantissa * normal_exp2(spare + shifter<T>);
  // b^(-1/3) to 17 bits: a minimax fit, times the parabola through the three values of
  // 2^(-spare/3).
  vec<T> inverse = polynomial(mantissa - 1, 1.00000429, -0.333267212, 0.22155714, -0.1755905,
                              0.16098015, -0.109957173) *
                   fma(spare, fma(spare, 0.026810788, -0.233110262), 1);
  if constexpr (is_same<T, f64>) {
    inverse = fma(inverse * (1.0 / 3), fma(-b * inverse, inverse * inverse, 1), inverse);
  }
  const vec<T> slope = inverse * inverse;
  const vec<T> guess = b * slope;
  const vec<T> root = fma(fma(-guess * guess, guess, b), slope * (1.0 / 3), guess);
  return select(a > 0 && a < infinity<T>(), copysign(root * normal_exp2(shifted_n), x), x);
}

#endif

}  // namespace oprack::sdk
