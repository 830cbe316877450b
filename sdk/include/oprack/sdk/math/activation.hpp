// The activation functions of neural networks, accurate in their negative tails too.
#pragma once

#include "oprack/sdk/math/exponent.hpp"

namespace oprack::sdk {

/// max(x, 0); NaN stays NaN.
template <Ordered T>
OPRACK_INLINE vec<T> relu(vec<T> x) {
#if OPRACK_RECORDING
  // The slope at 0 is 0, as in PyTorch.
  if (detail::tape_of(x)) return select(x <= 0, 0, x);
#endif
  return detail::at_least(x, 0);
}

/// 1 / (1 + e^-x).
template <Real T>
OPRACK_INLINE vec<T> sigmoid(vec<T> x) {
  OPRACK_RECORD_AS("math.sigmoid", x);
  using namespace detail;
  const vec<T> e = exp_parts(at_least(-abs(x), -exp_limit<T>)).value();
  return select(x < 0, e, 1) / (1 + e);
}

/// x sigmoid(x), within 4 ULP.
template <Real T>
OPRACK_INLINE vec<T> silu(vec<T> x) {
  using namespace detail;
#if OPRACK_RECORDING
  if (tape_of(x)) return max(x, -exp_limit<T>) * sigmoid(x);
#endif
  const vec<T> negative = at_least(-abs(x), -exp_limit<T>);
  const auto e = exp_parts(negative);
  // The power of two is applied last, because e^x becomes subnormal before x e^x does.
  const vec<T> product = times_exp2(fma(negative, e.excess, negative), e.shifted_n);
  return select(x < 0, product, x) / (1 + e.value());
}

#if OPRACK_RECORDING
namespace detail {

/// x erfc(t) / 2, where t = -x / sqrt(2). In the left tail erfc magnifies the rounding error of t,
/// so that error is found by Dekker's method, and corrected for. A gradient does without this.
template <class T>
vec<T> recorded_gelu(Tape& tape, vec<T> x) {
  constexpr f64 factor_high = -181.0 / 256;
  constexpr f64 factor_low = -7.5531186547524400844e-5;  // the rest of -1 / sqrt(2)
  constexpr f64 two_over_root_pi = 1.1283791670955126;
  const vec<T> raised = max(x, -exp_limit<T>);
  const vec<T> held = min(raised, exp_limit<T>);
  const vec<T> t = held * (factor_high + factor_low);
  vec<T> share = record_as(tape, "math.erfc", t);
  if (!tape.is_for_gradient) {
    const vec<T> scaled = held * (0x1p12 + 1);
    const vec<T> high = scaled - (scaled - held);
    const vec<T> error = high * factor_high - t + (held - high) * factor_high + held * factor_low;
    share = share - error * record_as(tape, "math.exp", -(t * t)) * two_over_root_pi;
  }
  return raised * (share * 0.5);
}

}  // namespace detail
#endif

/// x (1 + erf(x / sqrt(2))) / 2, within 4 ULP.
template <Real T>
OPRACK_INLINE vec<T> gelu(vec<T> x) {
  using namespace detail;
#if OPRACK_RECORDING
  if (auto* tape = tape_of(x)) return recorded_gelu(*tape, x);
#endif
  // With Q the normal distribution's upper tail, this is -a Q(a) below zero and a - a Q(a) above.
  const vec<T> a = at_most(abs(x), by_precision<T>(15, 39));
  const vec<T> square = a * a;
  const auto bell = exp_parts(-0.5 * square, -0.5 * fma(a, a, -square));
  const vec<T> tail = normal_tail((a - 4) / (a + 4));
  const vec<T> excess = fma(tail, bell.excess, tail) + bell.excess;
  const vec<T> ratio = a / (1 + a);
  const vec<T> a_q = times_exp2(fma(ratio, excess, ratio), bell.shifted_n - 1);
  return copysign(relu(x) - a_q, x);
}

}  // namespace oprack::sdk
