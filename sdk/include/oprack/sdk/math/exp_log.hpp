// Exponentials, logarithms and hyperbolic functions on SIMD registers.
#pragma once

#include "oprack/sdk/math/exponent.hpp"

namespace oprack::sdk {

template <Real T>
OPRACK_INLINE vec<T> exp(vec<T> x) {
  return detail::exp_parts(detail::clamp_magnitude(x, detail::exp_limit<T>)).value();
}

/// e^x - 1.
template <Real T>
OPRACK_INLINE vec<T> expm1(vec<T> x) {
  using namespace detail;
  const auto e = exp_parts(at_least(at_most(x, by_precision<T>(89, 710)), -40));
  // Halved, because 2^n can overflow where the result does not.
  const vec<T> half = normal_exp2(e.shifted_n - 1);
  return select(abs(x) < 0x1p-54, x, 2 * fma(half, e.excess, half - 0.5));
}

namespace detail {

/// For a positive finite x, log(x) = k log(2) + f + s w, where f is exact and s w is much smaller.
template <class T>
struct LogParts {
  vec<T> k;
  vec<T> f;
  vec<T> s;
  vec<T> w;

  OPRACK_INLINE explicit LogParts(Split<T> x)
      : k(x.exponent), f(x.mantissa - 1), s(f / (x.mantissa + 1)) {
    // log(1 + f) = 2 s + s^3 tail, and 2 s = f - s f, which keeps s's error out of the leading
    // term.
    const vec<T> z = s * s;
    w = fma(z, log_tail(z), -f);
  }
};

/// The logarithm that `combine` makes of x's LogParts, with C99's special values.
template <class T, class Combine>
OPRACK_INLINE vec<T> logarithm(vec<T> x, Combine combine) {
  if (__builtin_expect(all(x >= smallest_normal<T> && x < infinity<T>()), 1)) {
    return combine(LogParts<T>(split_normal(x)));
  }
  const vec<T> y = combine(LogParts<T>(split(abs(x))));
  const vec<T> special = select(x == 0, -infinity<T>(), select(x < 0, not_a_number<T>(), x));
  return select(x > 0 && x < infinity<T>(), y, special);
}

}  // namespace detail

template <Real T>
OPRACK_INLINE vec<T> log(vec<T> x) {
  using namespace detail;
  return logarithm(
      x, [](const LogParts<T>& p) { return fma(p.k, ln2, p.f + fma(p.s, p.w, p.k * ln2_low<T>)); });
}

/// log(1 + x).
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

template <Real T>
OPRACK_INLINE vec<T> sinh(vec<T> x) {
  const vec<T> a = abs(x);
  const vec<T> z = a * a;
  const vec<T> half = detail::half_exp(a);
  return copysign(select(a < 1, fma(a * z, detail::sinh_tail(z), a), half - 0.25 / half), x);
}

template <Real T>
OPRACK_INLINE vec<T> cosh(vec<T> x) {
  const vec<T> half = detail::half_exp(abs(x));
  return half + 0.25 / half;
}

template <Real T>
OPRACK_INLINE vec<T> tanh(vec<T> x) {
  using namespace detail;
  const auto e = exp_parts(2 * at_most(abs(x), 20));
  const vec<T> power = normal_exp2(e.shifted_n);
  const vec<T> less_one = fma(power, e.excess, power - 1);
  return copysign(less_one / (less_one + 2), x);
}

}  // namespace oprack::sdk
