// Complex functions, with the branch cuts and special values of C99 Annex G.
#pragma once

#include "oprack/sdk/math/exponent.hpp"
#include "oprack/sdk/math/standard.hpp"

namespace oprack::sdk {
namespace detail {

template <class T>
OPRACK_INLINE complex_vec<T> times_i(complex_vec<T> z) {
  return {-z.im, z.re};
}

template <class T>
OPRACK_INLINE complex_vec<T> over_i(complex_vec<T> z) {
  return {z.im, -z.re};
}

/// Adding 1 to a number of at least this magnitude does not change it.
template <class T>
inline constexpr T dwarfs_one = by_precision<T>(0x1p24, 0x1p53);

/// Splits e^x into e^rest and two factors, because e^x can overflow where e^x sin(y) does not. If
/// `rest` differs from x, it is still large enough that its cosh and sinh both equal e^rest / 2.
template <class T>
struct FactoredExp {
  vec<T> rest;
  vec<T> factors[2];

  OPRACK_INLINE explicit FactoredExp(vec<T> x) : rest(x) {
    for (vec<T>& factor : factors) {
      const auto large = rest > by_precision<T>(88, 709);
      rest = select(large, rest - by_precision<T>(64, 640), rest);
      factor = select(large, by_precision<T>(6.235149080811617e+27, 8.881133903158874e+277), 1);
    }
  }
};

/// Multiplies each part of `z` by its own factor. A zero part stays zero, even if its factor is
/// infinite or NaN.
template <class T>
OPRACK_INLINE complex_vec<T> stretch(complex_vec<T> z, vec<T> re_factor, vec<T> im_factor) {
  return {z.re * select(z.re == 0, copysign(1, re_factor), re_factor),
          z.im * select(z.im == 0, copysign(1, im_factor), im_factor)};
}

/// log|z|, with no overflow or underflow on the way and no cancellation near |z| = 1.
template <class T>
inline vec<T> log_abs(complex_vec<T> z) {
  // With z = 2^k (a + b i) or (b + a i), and a near 1, |z|^2 = 4^k (1 + (a - 1) (a + 1) + b^2).
  const auto [k, a] = split(larger_part(z));
  const vec<T> b = times_exp2(at_most(abs(z.im), abs(z.re)), shifter<T> - k);
  const vec<T> rest = 0.5 * log1p(fma(a - 1, a + 1, b * b));
  const vec<T> special =
      select(is_inf(z), infinity<T>(), select(z == 0, -infinity<T>(), not_a_number<T>()));
  return select(is_finite(z) && z != 0, fma(k, ln2, fma(k, ln2_low<T>, rest)), special);
}

/// e^asinh(a) - 1, for a from 0 to 2 dwarfs_one.
template <class T>
OPRACK_INLINE vec<T> expm1_of_asinh(vec<T> a) {
  const vec<T> square = a * a;
  return a + square / (1 + sqrt(1 + square));
}

/// Whether 1 is negligible beside |z|. This holds if either part is infinite, even when the other
/// is NaN.
template <class T>
OPRACK_INLINE mask<T> is_far(complex_vec<T> z) {
  return abs(z.re) > dwarfs_one<T> || abs(z.im) > dwarfs_one<T>;
}

/// cosh(z) if `even`, else sinh(z).
template <class T>
inline complex_vec<T> hyperbolic(complex_vec<T> z, bool even) {
  const FactoredExp<T> growth(abs(z.re));
  const vec<T> x = copysign(growth.rest, z.re);
  const vec<T> c = cosh(x);
  const vec<T> s = sinh(x);
  complex_vec<T> unit = cis(z.im);
  // Where the angle is NaN, an infinite or zero factor still decides the magnitude of its part.
  const auto lost = is_nan(unit.re);
  unit.re = select(lost && (is_inf(x) || (even ? c : s) == 0), 1, unit.re);
  unit.im = select(lost && (even ? s : c) == 0, 1, unit.im);
  return stretch(unit, even ? c : s, even ? s : c) * growth.factors[0] * growth.factors[1];
}

/// x^n by squaring, for whole n >= 0.
template <class T>
inline complex_vec<T> whole_power(complex_vec<T> x, vec<T> n) {
  complex_vec<T> power = 1;
  auto started = n != n;
  while (true) {
    const vec<T> half = floor(0.5 * n);
    const auto odd = n != 2 * half;
    power = select(odd, select(started, power * x, x), power);
    if (all(half == 0)) return power;
    started = started || odd;
    n = half;
    x = x * x;
  }
}

}  // namespace detail

/// The modulus, which is real.
template <class T>
OPRACK_INLINE vec<T> abs(complex_vec<T> z) {
  return hypot(z.re, z.im);
}

template <class T>
inline complex_vec<T> sqrt(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.sqrt", z);
  const vec<T> scale = detail::safe_scale(detail::larger_part(z));
  const complex_vec<T> scaled = z * scale;
  const vec<T> root = sqrt(0.5 * (abs(scaled.re) + abs(scaled))) / sqrt(scale);
  const vec<T> large = select(is_inf(z.im), infinity<T>(), root);
  const vec<T> small = select(root == 0 || is_inf(z.im), large, abs(z.im) / (2 * root));
  const auto left = z.re < 0;
  return {select(left, small, large), copysign(select(left, large, small), z.im)};
}

template <class T>
inline complex_vec<T> exp(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.exp", z);
  const detail::FactoredExp<T> growth(z.re);
  const vec<T> size = exp(growth.rest);
  complex_vec<T> unit = cis(z.im);
  const auto lost = is_nan(unit.re) && is_inf(z.re);
  unit = {select(lost, 1, unit.re), select(lost && z.re < 0, 0, unit.im)};
  return detail::stretch(unit, size, size) * growth.factors[0] * growth.factors[1];
}

template <class T>
inline complex_vec<T> log(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.log", z);
  return {detail::log_abs(z), atan2(z.im, z.re)};
}

template <class T>
OPRACK_INLINE complex_vec<T> sinh(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.sinh", z);
  return detail::hyperbolic(z, false);
}

template <class T>
OPRACK_INLINE complex_vec<T> cosh(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.cosh", z);
  return detail::hyperbolic(z, true);
}

template <class T>
inline complex_vec<T> tanh(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.tanh", z);
  const complex_vec<T> unit = cis(z.im);
  const vec<T> s = sinh(z.re);
  const vec<T> bottom = fma(s, s, unit.re * unit.re);
  const vec<T> turn = unit.re * unit.im;
  complex_vec<T> result(s * sqrt(fma(s, s, 1)) / bottom, turn / bottom);
  const auto far = abs(z.re) > 20;
  if (any(far)) {
    const auto infinite = is_inf(z.re);
    const vec<T> re = select(is_nan(turn) && !infinite, turn, copysign(1, z.re));
    const vec<T> im = 4 * select(is_nan(turn) && infinite, 0, turn) * exp(-2 * abs(z.re));
    result = select(far, complex_vec<T>(re, im), result);
  }
  return {select(z.re == 0, z.re, result.re), select(z.im == 0, z.im, result.im)};
}

template <class T>
OPRACK_INLINE complex_vec<T> sin(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.sin", z);
  return detail::over_i(sinh(detail::times_i(z)));
}

template <class T>
OPRACK_INLINE complex_vec<T> cos(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.cos", z);
  return cosh(detail::times_i(z));
}

template <class T>
OPRACK_INLINE complex_vec<T> tan(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.tan", z);
  return detail::over_i(tanh(detail::times_i(z)));
}

namespace detail {

/// acos(z) if `cosine`, else asin(z), by Kahan's formulas. They share the imaginary part.
template <class T>
inline complex_vec<T> inverse_circular(complex_vec<T> z, bool cosine) {
  const complex_vec<T> a = sqrt(1 - z);
  const complex_vec<T> b = sqrt(1 + z);
  const auto far = is_far(z);
  vec<T> im = log1p(expm1_of_asinh(abs(a.re * b.im - a.im * b.re)));
  if (any(far)) im = select(far, log_abs(z) + ln2, im);
  if (cosine) {
    const vec<T> angle = atan2(select(far, abs(z.im), a.re), select(far, z.re, b.re));
    return {select(z.re == 0, pi / 2, select(far, angle, 2 * angle)), copysign(im, -z.im)};
  }
  const vec<T> angle = atan2(z.re, select(far, abs(z.im), a.re * b.re - a.im * b.im));
  return {select(z.re == 0, z.re, angle), copysign(im, z.im)};
}

}  // namespace detail

template <class T>
OPRACK_INLINE complex_vec<T> asin(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.asin", z);
  return detail::inverse_circular(z, false);
}

template <class T>
OPRACK_INLINE complex_vec<T> acos(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.acos", z);
  return detail::inverse_circular(z, true);
}

template <class T>
inline complex_vec<T> atanh(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.atanh", z);
  using namespace detail;
  const vec<T> a = abs(z.re);
  const vec<T> b = abs(z.im);
  const vec<T> gap = 1 - a;
  vec<T> re = 0.25 * log1p(4 * a / fma(gap, gap, b * b));
  vec<T> im = 0.5 * atan2(2 * b, fma(gap, 1 + a, -b * b));
  const auto at_pole = a == 1 && b < 1 / dwarfs_one<T>;
  const auto far = is_far(z);
  if (any(at_pole || far)) {
    const vec<T> inverse = select(is_inf(z), 0, (1 / complex_vec<T>(a, b)).re);
    re = select(far, inverse, select(at_pole, 0.5 * (ln2 - log(b)), re));
    im = select(far && (is_inf(b) || !is_nan(z)), pi / 2, im);
  }
  return {copysign(select(a == 0, 0, re), z.re), copysign(im, z.im)};
}

template <class T>
OPRACK_INLINE complex_vec<T> atan(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.atan", z);
  return detail::over_i(atanh(detail::times_i(z)));
}

/// 1 / (1 + e^-z).
template <class T>
inline complex_vec<T> sigmoid(complex_vec<T> z) {
  OPRACK_RECORD_AS("math.sigmoid", z);
  const auto left = z.re < 0;
  const complex_vec<T> e = exp(select(left, z, -z));
  return select(left, e, 1) / (1 + e);
}

/// e^(y log x). As in NumPy, whole exponents below 100 multiply instead, so small cases are exact;
/// x^0 is 1; and 0^y is 0 where y's real part is positive, else NaN.
template <class Stored = void, class T>
inline complex_vec<T> pow(complex_vec<T> x, operand<complex<T>> y) {
  OPRACK_RECORD_AS("math.pow", x, y);
  const auto whole = y.im == 0 && floor(y.re) == y.re && abs(y.re) < 100;
  complex_vec<T> power = 1;
  if (any(whole)) {
    // Inverting first keeps a result that underflows from passing through infinity.
    const complex_vec<T> base = any(y.re < 0) ? select(y.re < 0, 1 / x, x) : x;
    power = detail::whole_power(base, select(whole, abs(y.re), 0));
  }
  if (!all(whole)) {
    const complex_vec<T> logarithm = log(x);
    power = select(whole, power, exp(select(y.im == 0, logarithm * y.re, logarithm * y)));
  }
  const vec<T> at_zero = select(y.re > 0, 0, not_a_number<T>());
  return select(x == 0 && y != 0, complex_vec<T>(at_zero, at_zero), power);
}

}  // namespace oprack::sdk
