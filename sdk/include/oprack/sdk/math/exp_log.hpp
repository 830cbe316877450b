// Exponentials, logarithms and hyperbolic functions on SIMD registers.
#pragma once

#include "oprack/sdk/math/exponent.hpp"

namespace oprack::sdk {

/// Within 1.5 ULP.
template <Real T>
OPRACK_INLINE vec<T> exp(vec<T> x) {
  return detail::exp_parts(detail::clamp_magnitude(x, detail::exp_limit<T>)).value();
}

/// e^x - 1, within 2.5 ULP.
template <Real T>
OPRACK_INLINE vec<T> expm1(vec<T> x) {
  using namespace detail;
  const auto e = exp_parts(at_least(at_most(x, by_precision<T>(89, 710)), -40));
  // Halved, because 2^n can overflow where the result does not.
  const vec<T> half = normal_exp2(e.shifted_n - 1);
  return select(abs(x) < 0x1p-54, x, 2 * fma(half, e.excess, half - 0.5));
}

/// Within 1.5 ULP.
template <Real T>
OPRACK_INLINE vec<T> log(vec<T> x) {
  using namespace detail;
  const auto [k, mantissa] = split(abs(x));
  const vec<T> f = mantissa - 1;
  const vec<T> s = f / (mantissa + 1);
  const vec<T> z = s * s;
  // log(1 + f) = 2 s + s^3 tail, and 2 s = f - s f, which keeps s's error out of the leading term.
  const vec<T> y = fma(k, ln2, f + fma(s, fma(z, log_tail(z), -f), k * ln2_low<T>));
  const auto ordinary = x > 0 && x < infinity<T>();
  if (all(ordinary)) return y;
  return select(ordinary, y, select(x == 0, -infinity<T>(), select(x < 0, not_a_number<T>(), x)));
}

/// log(1 + x), within 2 ULP.
template <Real T>
OPRACK_INLINE vec<T> log1p(vec<T> x) {
  const vec<T> sum = 1 + x;
  const vec<T> correction = (x - (sum - 1)) / sum;
  return copysign(log(sum) + select(is_nan(correction), 0, correction), x);
}

namespace detail {

/// e^a / 2 for a >= 0, which is finite a little further than e^a.
template <class T>
OPRACK_INLINE vec<T> half_exp(vec<T> a) {
  const auto e = exp_parts(at_most(a, exp_limit<T>));
  return times_exp2(1 + e.excess, e.shifted_n - 1);
}

}  // namespace detail

/// Within 2 ULP.
template <Real T>
OPRACK_INLINE vec<T> sinh(vec<T> x) {
  const vec<T> a = abs(x);
  const vec<T> z = a * a;
  const vec<T> half = detail::half_exp(a);
  return copysign(select(a < 1, fma(a * z, detail::sinh_tail(z), a), half - 0.25 / half), x);
}

/// Within 2 ULP.
template <Real T>
OPRACK_INLINE vec<T> cosh(vec<T> x) {
  const vec<T> half = detail::half_exp(abs(x));
  return half + 0.25 / half;
}

/// Within 3 ULP.
template <Real T>
OPRACK_INLINE vec<T> tanh(vec<T> x) {
  using namespace detail;
  const auto e = exp_parts(2 * at_most(abs(x), 20));
  const vec<T> power = normal_exp2(e.shifted_n);
  const vec<T> less_one = fma(power, e.excess, power - 1);
  return copysign(less_one / (less_one + 2), x);
}

}  // namespace oprack::sdk
