// Exponentials and logarithms in the bases 2 and 10. A power of the base gives an exact result.
#pragma once

#include "oprack/sdk/math/exponent.hpp"
#include "oprack/sdk/math/standard.hpp"

namespace oprack::sdk {

#if OPRACK_SIMD

namespace detail {

/// (2^r - 1) / r, for |r| <= 1/2.
template <class T>
OPRACK_INLINE vec<T> exp2_tail(vec<T> r) {
  if constexpr (is_same<T, f32>) {
    return polynomial(r, 0.693147182, 0.240226477, 0.0555035956, 0.00961849932, 0.00133909704,
                      0.000153293106);
  } else {
    return polynomial(r, 0.6931471805599453, 0.24022650695910108, 0.05550410866482172,
                      0.0096181291076016, 0.0013333558146546535, 0.00015403530449042065,
                      1.5252733633666172e-05, 1.3215438833054147e-06, 1.0178160194036726e-07,
                      7.073233495221617e-09, 4.4388389071312593e-10);
  }
}

/// 2^x, for |x| up to twice the largest exponent.
template <class T>
OPRACK_INLINE Exponential<T> exp2_parts(vec<T> x) {
  const vec<T> shifted_n = x + shifter<T>;
  const vec<T> r = x - (shifted_n - shifter<T>);
  return {shifted_n, r * exp2_tail(r)};
}

}  // namespace detail

template <Real T>
OPRACK_INLINE vec<T> exp2(vec<T> x) {
  using namespace detail;
  return exp2_parts(clamp_magnitude(x, exp_limit<T>)).value();
}

template <Real T>
OPRACK_INLINE vec<T> log2(vec<T> x) {
  using namespace detail;
  constexpr f64 log2_e = 1.4426950408889634;
  constexpr T log2_e_low = by_precision<T>(1.9259629911266175e-08, 2.0355273740931033e-17);
  return logarithm(x, [](const LogParts<T>& p) {
    return p.k + fma(p.f, log2_e, fma(p.s * p.w, log2_e, p.f * log2_e_low));
  });
}

template <Real T>
OPRACK_INLINE vec<T> log10(vec<T> x) {
  using namespace detail;
  constexpr f64 log10_e = 0.4342944819032518;
  constexpr f64 log10_2 = 0.3010299956639812;
  constexpr T log10_e_low = by_precision<T>(-1.0103050052231683e-08, 1.098319650216765e-17);
  constexpr T log10_2_low = by_precision<T>(-1.4320988897559699e-08, -2.8037281277851704e-18);
  return logarithm(x, [](const LogParts<T>& p) {
    const vec<T> low = fma(p.s * p.w, log10_e, fma(p.f, log10_e_low, p.k * log10_2_low));
    return fma(p.k, log10_2, fma(p.f, log10_e, low));
  });
}

#else

OPRACK_FROM_LIBRARY(exp2)
OPRACK_FROM_LIBRARY(log2)
OPRACK_FROM_LIBRARY(log10)

#endif

}  // namespace oprack::sdk
