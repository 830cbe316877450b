// Powers of integers and real floats.
#pragma once

#include "oprack/sdk/math/exponent.hpp"

namespace oprack::sdk {
namespace detail {

// Each `positive_pow` is a^y for finite y and finite a > 0. Before its last rounding it is within
// a quarter of a ULP or so, which makes it exact wherever the true power is representable.

/// The power for operands and a result of type `Half`, whose low precision and small range allow
/// short polynomials.
template <class Half, class T>
OPRACK_INLINE vec<T> positive_pow_half(vec<T> a, vec<T> y) {
  constexpr bool small_range = is_same<Half, f16>;
  const auto [k, mantissa] = small_range ? split_normal(a) : split(a);
  const vec<T> f = mantissa - 1;
  const vec<T> t = clamp_magnitude<T>(fma(y * f, log2_22_bits(f), y * k), small_range ? 32 : 200);
  const vec<T> shifted_n = t + shifter<T>;
  const vec<T> r = t - (shifted_n - shifter<T>);
  const vec<T> power = fma(r, exp2_23_bits(r), 1);
  return small_range ? power * normal_exp2(shifted_n) : times_exp2(power, shifted_n);
}

/// y log2(a), for f32 operands held in f64.
template <class T>
OPRACK_INLINE vec<T> scaled_log2(vec<T> y, vec<T> k, vec<T> mantissa) {
  const vec<T> s = (mantissa - 1) / (mantissa + 1);
  return clamp_magnitude<T>(fma(y * s, log2_37_bits(s * s), y * k), 200);
}

/// 2^t in f64, to a little more than the precision of f32.
template <class T>
OPRACK_INLINE vec<T> short_exp2(vec<T> t) {
  const vec<T> shifted_n = t + shifter<T>;
  const vec<T> r = t - (shifted_n - shifter<T>);
  const vec<T> scale = normal_exp2(shifted_n);
  return fma(r * scale, exp2_28_bits(r), scale);
}

template <class T>
requires is_same<T, f32> OPRACK_INLINE vec<T> positive_pow(vec<T> a, vec<T> y) {
  const auto [k, mantissa] = split(a);
#if OPRACK_SIMD
  const simd::ScalableTag<f64> wide;
  const simd::Half<simd::ScalableTag<T>> half;
  const auto lower = [&](vec<T> x) {
    return from_raw<f64>(simd::PromoteTo(wide, simd::LowerHalf(half, x.raw)));
  };
  const auto upper = [&](vec<T> x) {
    return from_raw<f64>(simd::PromoteTo(wide, simd::UpperHalf(half, x.raw)));
  };
  // The work on the two halves is interleaved, for more instruction-level parallelism.
  const vec<f64> t_lower = scaled_log2(lower(y), lower(k), lower(mantissa));
  const vec<f64> t_upper = scaled_log2(upper(y), upper(k), upper(mantissa));
  const auto first = simd::DemoteTo(half, short_exp2(t_lower).raw);
  const auto second = simd::DemoteTo(half, short_exp2(t_upper).raw);
  return from_raw<T>(simd::Combine(simd::ScalableTag<T>(), second, first));
#else
  return short_exp2(scaled_log2<f64>(y.raw, k.raw, mantissa.raw)).raw;
#endif
}

/// An unevaluated sum, with twice the precision of `T`.
template <class T>
struct Twofold {
  vec<T> high;
  vec<T> low;
};

/// Fast2Sum. It is exact if `large` is 0 or its exponent is at least that of `small`.
template <class T>
OPRACK_INLINE Twofold<T> exact_sum(vec<T> large, operand<T> small) {
  const vec<T> high = large + small;
  return {high, small - (high - large)};
}

template <class T>
OPRACK_INLINE Twofold<T> exact_product(vec<T> a, operand<T> b) {
  const vec<T> high = a * b;
  return {high, fma(a, b, -high)};
}

/// log(a) to about 64 bits, as k ln(2) + 2 s + 2 s^3 / 3 + s^5 tail with s = (m - 1) / (m + 1).
template <class T>
OPRACK_INLINE Twofold<T> long_log(vec<T> a) {
  constexpr f64 two_thirds_low = 3.700743415417188e-17;
  constexpr f64 ln2_short = 0x1.62e42fefa38p-1;  // Its product with any exponent is exact.
  constexpr f64 ln2_rest = (ln2 - ln2_short) + ln2_low<f64>;

  const auto [k, m] = split(a);
  const vec<T> f = m - 1;
  const auto divisor = exact_sum(vec<T>(2), f);
  const vec<T> inverse = 1 / divisor.high;
  const vec<T> s = f * inverse;
  const vec<T> s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) * inverse;

  const auto z = exact_product(s, s);
  const auto cube = exact_product(z.high, s);
  const auto third = exact_product(cube.high, 2.0 / 3);
  const auto first_two = exact_sum(k * ln2_short, 2 * s);
  const auto first_three = exact_sum(first_two.high, third.high);

  vec<T> low = fma(k, ln2_rest, first_two.low + first_three.low);
  low = low + fma(fma(z.low, s, cube.low), 2.0 / 3, third.low);
  low = fma(2 * s_low, fma(z.high, z.high + 1, 1), low);
  low = fma(cube.high, fma(z.high, long_log_tail(z.high), two_thirds_low), low);
  return exact_sum(first_three.high, low);
}

template <class T>
requires is_same<T, f64> OPRACK_INLINE vec<T> positive_pow(vec<T> a, vec<T> y) {
  const auto logarithm = long_log(a);
  const auto product = exact_product(y, logarithm.high);
  const vec<T> t = clamp_magnitude(product.high, exp_limit<T>);
  const vec<T> t_low = select(t == product.high, fma(y, logarithm.low, product.low), 0);

  const vec<T> shifted_n = fma(t, 1 / ln2, shifter<T>);
  const vec<T> n = shifted_n - shifter<T>;
  const vec<T> r = fma(n, -ln2, t);
  const vec<T> r_low = fma(n, -ln2_low<T>, t_low);
  const auto linear = exact_sum(vec<T>(1), r);
  const vec<T> rest = fma(r * r, exp_tail(r), linear.low);
  return times_exp2(linear.high + fma(r_low, linear.high + rest, rest), shifted_n);
}

/// x^y from `power`, which is |x|^y wherever x and y are finite and x is not 0. C99, F.9.4.4.
template <class T>
OPRACK_INLINE vec<T> with_special_cases(vec<T> power, vec<T> x, vec<T> y) {
  const vec<T> a = abs(x);
  const auto ordinary = a > 0 && is_finite(x) && is_finite(y);
  if (!all(ordinary)) {
    vec<T> limit = select((a > 1) ^ (y > 0), 0, infinity<T>());
    limit = select(is_nan(x) || is_nan(y), not_a_number<T>(), limit);
    limit = select(y == 0 || x == 1 || (x == -1 && is_inf(y)), 1, limit);
    power = select(ordinary, power, limit);
  }
  const auto negative = sign_bit(x);
  if (any(negative)) {
    const auto whole = floor(y) == y;
    const vec<T> half = 0.5 * y;
    power = select(negative && whole && floor(half) < half, -power, power);
    power = select(negative && ordinary && !whole, not_a_number<T>(), power);
  }
  return power;
}

}  // namespace detail

/// x^y, within 1.5 ULP, and exact where an integer power is representable.
///
/// `pow<f16>` and `pow<bf16>` are much faster, for `x` and a result that are stored in that type:
/// once rounded to it, they are within 0.51 of its ULP. Any other `Stored` changes nothing.
template <class Stored = void, Real T>
OPRACK_INLINE vec<T> pow(vec<T> x, operand<T> y) {
  OPRACK_RECORD_AS("math.pow", x, y);
#if !OPRACK_SIMD && !OPRACK_ON_DEVICE
  // A CPU without SIMD may lack FMA, so it uses the C library. CUDA's pow is not used, because it
  // does not promise exact powers.
  return ::pow(x.raw, y.raw);
#else
  if constexpr (is_half<Stored>) {
    return detail::with_special_cases(detail::positive_pow_half<Stored>(abs(x), y), x, y);
  } else {
    return detail::with_special_cases(detail::positive_pow(abs(x), y), x, y);
  }
#endif
}

/// x^y, wrapping. A negative exponent gives 0, unless the base is 1 or -1.
template <class Stored = void, Integer T>
OPRACK_INLINE vec<T> pow(vec<T> x, operand<T> y) {
  OPRACK_RECORD_AS("math.pow", x, y);
  if constexpr (is_signed_integer<T>) {
    const auto inverse = y < 0;
    y = select(inverse, 2 - (y & 1), y);
    x = select(inverse && abs(x) != 1, 0, x);
  }
  vec<T> power = select((y & 1) == 0, 1, x);
  for (y = shift_right<1>(y); any(y != 0); y = shift_right<1>(y)) {
    x = x * x;
    power = select((y & 1) == 0, power, power * x);
  }
  return power;
}

}  // namespace oprack::sdk
