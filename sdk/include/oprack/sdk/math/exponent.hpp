// Range reduction: splits floats into a power of two and a remainder, and recombines them.
#pragma once

#include "oprack/sdk/math/polynomials.hpp"

namespace oprack::sdk::detail {

inline constexpr f64 pi = 3.141592653589793;
inline constexpr f64 ln2 = 0.6931471805599453;

/// The rounding errors of pi/2 and ln(2) in `T`.
template <class T>
inline constexpr T half_pi_low = by_precision<T>(-4.371138828673793e-08, 6.123233995736766e-17);
template <class T>
inline constexpr T ln2_low = by_precision<T>(-1.9046542121259336e-09, 2.3190468138462996e-17);

template <class T>
inline constexpr int fraction_bits = is_same<T, f32> ? 23 : 52;
template <class T>
inline constexpr u64 exponent_bias = is_same<T, f32> ? 127 : 1023;
template <class T>
inline constexpr u64 bits_of_one = exponent_bias<T> << fraction_bits<T>;
template <class T>
inline constexpr T smallest_normal = by_precision<T>(0x1p-126, 0x1p-1022);

/// Adding this to a small number rounds it to an integer, which lands in the sum's low bits. Such
/// a sum is called "shifted" below.
template <class T>
inline constexpr T shifter = by_precision<T>(0x1.8p23, 0x1.8p52);

/// Past this magnitude e^x is 0 or infinite, by a wide margin; up to it, `times_exp2` works.
template <class T>
inline constexpr T exp_limit = by_precision<T>(170, 1400);

template <class T>
OPRACK_INLINE vec<T> clamp_magnitude(vec<T> x, T limit) {
  return at_least(at_most(x, limit), -limit);
}

/// Returns 2^n. The result must be a normal number.
template <class T>
OPRACK_INLINE vec<T> normal_exp2(vec<T> shifted_n) {
  const auto n = bits_as<unsigned_t<T>>(shifted_n);
  return bits_as<T>(shift_left<fraction_bits<T>>(n) + bits_of_one<T>);
}

/// x 2^n, like ldexp. It overflows or underflows only if the product does, even where 2^n alone
/// would.
template <class T>
OPRACK_INLINE vec<T> times_exp2(vec<T> x, vec<T> shifted_n) {
#if OPRACK_AVX512
  const vec<T> n = shifted_n - shifter<T>;
  if constexpr (is_same<T, f32>) {
    return from_raw<T>({_mm512_scalef_ps(x.raw.raw, n.raw.raw)});
  } else {
    return from_raw<T>({_mm512_scalef_pd(x.raw.raw, n.raw.raw)});
  }
#else
  const auto n = bits_as<unsigned_t<T>>(shifted_n);
  const auto half = shift_right<1>(n);
  return x * normal_exp2(bits_as<T>(half)) * normal_exp2(bits_as<T>(n - half));
#endif
}

/// 2^n (1 + excess), with 1 + excess between sqrt(1/2) and sqrt(2).
template <class T>
struct Exponential {
  vec<T> shifted_n;
  vec<T> excess;

  OPRACK_INLINE vec<T> value() const { return times_exp2(1 + excess, shifted_n); }
};

/// e^(x + low), for |x| <= exp_limit and a `low` that is about x's rounding error at most.
template <class T, class... Low>
OPRACK_INLINE Exponential<T> exp_parts(vec<T> x, Low... low) {
  const vec<T> shifted_n = fma(x, 1 / ln2, shifter<T>);
  const vec<T> n = shifted_n - shifter<T>;
  const vec<T> r = (fma(n, -ln2_low<T>, fma(n, -ln2, x)) + ... + low);
  return {shifted_n, fma(r * r, exp_tail(r), r)};
}

/// 2^exponent mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
template <class T>
struct Split {
  vec<T> exponent;
  vec<T> mantissa;
};

/// Splits a positive normal number.
template <class T>
OPRACK_INLINE Split<T> split_normal(vec<T> x) {
  using Bits = unsigned_t<T>;
  constexpr u64 root_half = is_same<T, f32> ? 0x3f3504f3 : 0x3fe6a09e667f3bcd;
  constexpr u64 fraction_mask = (u64{1} << fraction_bits<T>)-1;
  const auto bits = bits_as<Bits>(x) + (bits_of_one<T> - root_half);
  const auto shifted = shift_right<fraction_bits<T>>(bits) | bits_as<Bits>(vec<T>(shifter<T>));
  return {bits_as<T>(shifted) - (shifter<T> + exponent_bias<T>),
          bits_as<T>((bits & fraction_mask) + root_half)};
}

/// Splits a positive finite number, which may be subnormal.
template <class T>
OPRACK_INLINE Split<T> split(vec<T> x) {
  const auto subnormal = x < smallest_normal<T>;
  if (!any(subnormal)) return split_normal(x);
  const Split<T> scaled = split_normal(select(subnormal, x * 0x1p54, x));
  return {scaled.exponent - select(subnormal, 54, 0), scaled.mantissa};
}

}  // namespace oprack::sdk::detail
