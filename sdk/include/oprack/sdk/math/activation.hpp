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
  if (tape_of(x)) return at_least(x, -exp_limit<T>) * sigmoid(x);
#endif
  const vec<T> negative = at_least(-abs(x), -exp_limit<T>);
  const auto e = exp_parts(negative);
  // The power of two is applied last, because e^x becomes subnormal before x e^x does.
  const vec<T> product = times_exp2(fma(negative, e.excess, negative), e.shifted_n);
  return select(x < 0, product, x) / (1 + e.value());
}

/// x (1 + erf(x / sqrt(2))) / 2, within 4 ULP.
template <Real T>
OPRACK_INLINE vec<T> gelu(vec<T> x) {
  using namespace detail;
#if OPRACK_RECORDING
  if (auto* tape = tape_of(x)) {
    return at_least(x, -exp_limit<T>) *
           (0.5 * record_as(*tape, "math.erfc", x * -0.7071067811865476));
  }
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
