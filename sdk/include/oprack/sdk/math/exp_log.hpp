// Exponentials, logarithms and hyperbolic functions on SIMD registers.
#pragma once

#include "oprack/sdk/math/exponent.hpp"
#include "oprack/sdk/math/tables.hpp"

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
  // This uses 2^(n - 1), because 2^n can overflow where the result does not.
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

  /// The caller passes `f_plus_two`, because it can often compute that with a shorter dependency
  /// chain.
  OPRACK_INLINE LogParts(vec<T> exponent, vec<T> excess, vec<T> f_plus_two)
      : k(exponent), f(excess), s(f / f_plus_two) {
    // log(1 + f) = 2 s + s^3 tail, and 2 s = f - s f keeps s's error out of the leading term.
    const vec<T> z = s * s;
    w = fma(z, log_tail(z), -f);
  }
  OPRACK_INLINE explicit LogParts(Split<T> x)
      : LogParts(x.exponent, x.mantissa - 1, x.mantissa + 1) {}

  OPRACK_INLINE vec<T> natural() const { return fma(k, ln2, f + fma(s, w, k * ln2_low<T>)); }
};

/// Returns `y` where x is positive and finite, and C99's special value of log(x) elsewhere.
template <class T>
OPRACK_INLINE vec<T> with_special_logarithms(vec<T> y, vec<T> x) {
  const vec<T> special = select(x == 0, -infinity<T>(), select(x < 0, not_a_number<T>(), x));
  return select(x > 0 && x < infinity<T>(), y, special);
}

/// The logarithm that `combine` makes of x's LogParts.
template <class T, class Combine>
OPRACK_INLINE vec<T> logarithm(vec<T> x, Combine combine) {
  if (__builtin_expect(all(x >= smallest_normal<T> && x < infinity<T>()), 1)) {
    return combine(LogParts<T>(split_normal(x)));
  }
  return with_special_logarithms(combine(LogParts<T>(split(abs(x)))), x);
}

}  // namespace detail

template <Real T>
OPRACK_INLINE vec<T> log(vec<T> x) {
#if OPRACK_AVX512
  return detail::log_by_table(x);
#else
  return detail::logarithm(x, [](const detail::LogParts<T>& parts) { return parts.natural(); });
#endif
}

/// log(1 + x).
template <Real T>
OPRACK_INLINE vec<T> log1p(vec<T> x) {
  using namespace detail;
  using Bits = unsigned_t<T>;
  const vec<T> sum = 1 + x;
  const auto [k, mantissa] = split_normal(sum);
  // f = (1 + x) 2^-k - 1 comes from x itself, and so is free of the sum's rounding.
  const vec<T> scale = bits_as<T>(bits_as<Bits>(mantissa) - bits_as<Bits>(sum) + bits_of_one<T>);
  vec<T> f = fma(x, scale, scale - 1);
  const auto ordinary = x > -1 && x < 0x1p100;
  const bool all_ordinary = __builtin_expect(all(ordinary), 1);
  if (!all_ordinary) f = select(ordinary, f, mantissa - 1);
  const vec<T> y = copysign(LogParts<T>(k, f, f + 2).natural(), x);
  return all_ordinary ? y : with_special_logarithms(y, sum);
}

namespace detail {

/// e^a / 2 for a >= 0. It stays finite for slightly larger a than e^a does.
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
#if OPRACK_AVX512
  if constexpr (is_same<T, f32>) return tanh_by_table(x);
#endif
  const auto e = exp_parts(2 * at_most(abs(x), 20));
  const vec<T> power = normal_exp2(e.shifted_n);
  const vec<T> less_one = fma(power, e.excess, power - 1);
  return copysign(less_one / (less_one + 2), x);
}

}  // namespace oprack::sdk
