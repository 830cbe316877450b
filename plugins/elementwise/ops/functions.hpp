// The per-element functions that the pack's operators are made of.
#pragma once

#include "oprack/sdk/formula.hpp"
#include "oprack/sdk/formula/bitwise.hpp"

namespace oprack::elementwise {

using sdk::vec;

template <class T>
concept Numeric = !sdk::is_bool<T>;
template <class T>
concept Inexact = sdk::Real<sdk::real_t<T>>;

template <class T>
vec<T> add(vec<T> x, vec<T> y) {
  return x + y;
}

template <Numeric T>
vec<T> sub(vec<T> x, vec<T> y) {
  return x - y;
}

template <class T>
vec<T> mul(vec<T> x, vec<T> y) {
  return x * y;
}

template <Numeric T>
vec<T> div(vec<T> x, vec<T> y) {
  return x / y;
}

template <Numeric T>
vec<T> negated(vec<T> x) {
  return -x;
}

template <Inexact T>
vec<T> reciprocal(vec<T> x) {
  return rcp(x);
}

// A real factor scales each part on its own, so that 1 leaves infinite parts as they are.
template <class T>
vec<T> scaled(vec<T> x, vec<T> factor) {
  if constexpr (sdk::is_complex<T>) {
    if (all(factor.im == 0)) return x * factor.re;
  }
  return x * factor;
}

template <sdk::Ordered T>
vec<T> clamped(vec<T> x, vec<T> low, vec<T> high) {
  return min(max(x, low), high);
}

template <class T>
vec<T> either_but_not_both(vec<T> x, vec<T> y) {
  return x ^ y;
}

template <class T>
vec<T> untrue(vec<T> x) {
  return x ^ true;
}

// This selects with a bit mask, because a compiler might turn a conditional into a branch.
template <class Bits>
Bits chosen(sdk::u8 condition, Bits x, Bits y) {
  if constexpr (sdk::is_same<Bits, sdk::Bits128>) {
    return {chosen(condition, x.low, y.low), chosen(condition, x.high, y.high)};
  } else {
    return y ^ ((x ^ y) & (0 - Bits{condition != 0}));
  }
}

OPRACK_FUNCTION(Scale, scaled);
OPRACK_FUNCTION(Clamp, clamped);
OPRACK_FUNCTION(Xor, either_but_not_both);
OPRACK_FUNCTION(Not, untrue);
OPRACK_FUNCTION(Select, chosen);

OPRACK_FUNCTION(Add, add);
OPRACK_FUNCTION(Sub, sub);
OPRACK_FUNCTION(Mul, mul);
OPRACK_FUNCTION(Div, div);
OPRACK_FUNCTION(Max, max);
OPRACK_FUNCTION(Min, min);
OPRACK_FUNCTION(Pow, pow);

// op(x, factor y). Scaling inside the binary step saves a pass over the tile.
template <class Op>
struct Join {
  template <class T>
  OPRACK_INLINE static auto call(vec<T> x, vec<T> y, vec<T> factor) -> decltype(Op::call(x, y)) {
    return Op::call(x, scaled(y, factor));
  }
};

OPRACK_FUNCTION(Neg, negated);
OPRACK_FUNCTION(Abs, abs);
OPRACK_FUNCTION(Conj, conj);
OPRACK_FUNCTION(Rcp, reciprocal);
OPRACK_FUNCTION(Sqrt, sqrt);
OPRACK_FUNCTION(Exp, exp);
OPRACK_FUNCTION(Log, log);
OPRACK_FUNCTION(Relu, relu);
OPRACK_FUNCTION(Sigmoid, sigmoid);
OPRACK_FUNCTION(Tanh, tanh);
OPRACK_FUNCTION(Gelu, gelu);
OPRACK_FUNCTION(Silu, silu);
OPRACK_FUNCTION(Sin, sin);
OPRACK_FUNCTION(Cos, cos);
OPRACK_FUNCTION(Tan, tan);
OPRACK_FUNCTION(Sinh, sinh);
OPRACK_FUNCTION(Cosh, cosh);
OPRACK_FUNCTION(Asin, asin);
OPRACK_FUNCTION(Acos, acos);
OPRACK_FUNCTION(Atan, atan);
OPRACK_FUNCTION(Ceil, ceil);
OPRACK_FUNCTION(Floor, floor);

}  // namespace oprack::elementwise
