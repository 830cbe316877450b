// Builds the unary elementwise functions from CANN's operators.
#pragma once

#include <numbers>

#include "oprack/sdk/ascend.hpp"
#include "ops/arguments.hpp"

namespace oprack::elementwise::npu {

using namespace sdk;
using namespace sdk::ascend;

// |z| = large sqrt(1 + (small / large)^2), which overflows only if the result does.
inline Array modulus(Queue& queue, const Array& z) {
  const Array re = queue.map("Abs", real_part(z));
  const Array im = queue.map("Abs", imaginary_part(z));
  const Array one = queue.constant(re.dtype, whole(1));
  const Array infinity = queue.constant(re.dtype, number(HUGE_VAL));
  const Array infinite = at_least(queue, re, infinity);
  add(queue, infinite, infinite, at_least(queue, im, infinity));
  const Array large = queue.map("Maximum", re, im);
  const Array& out = im;
  queue.call("Minimum", re, im, out);
  const Array equal = at_least(queue, out, large);
  queue.call("Div", out, large, out);
  select(queue, out, equal, one, out);  // 0 / 0
  multiply(queue, out, out, out);
  add(queue, out, out, one);
  queue.call("Sqrt", out, out);
  multiply(queue, out, out, large);
  select(queue, out, infinite, infinity, out);
  return out;
}

// Below this value silu and gelu are -0. Inputs are clamped to it, because -infinity would give
// NaN.
inline constexpr double far_left = -1000;

inline Array silu(Queue& queue, const Array& x) {
  const Array out = no_less_than(queue, x, far_left);
  multiply(queue, out, out, sigmoid(queue, out));
  return out;
}

inline constexpr double gelu_factor = -std::numbers::sqrt2 / 2;

// Returns the rounding error of `product` = x gelu_factor, by Dekker's method: both factors are
// split into short parts whose products are exact. Overwrites `x`.
inline Array rounding_error(Queue& queue, const Array& x, const Array& product) {
  constexpr double factor_high = -181.0 / 256;
  constexpr double factor_low = -7.5531186547524400844e-5;  // the rest of -1 / sqrt(2)
  const Array high = queue.temporary(x);
  const Array low = queue.temporary(x);
  scale(queue, high, x, number(0x1p12 + 1));
  subtract(queue, low, high, x);
  subtract(queue, high, high, low);
  subtract(queue, low, x, high);
  scale(queue, high, high, number(factor_high));
  subtract(queue, high, high, product);
  scale(queue, low, low, number(factor_high));
  add(queue, high, high, low);
  scale(queue, x, x, number(factor_low));
  add(queue, high, high, x);
  return high;
}

// x erfc(t) / 2, where t = -x / sqrt(2). CANN's own gelu may be the tanh approximation. In the left
// tail erfc magnifies the rounding error of t, so a first-order correction is added.
inline Array gelu(Queue& queue, const Array& x) {
  const Array out = no_less_than(queue, x, far_left);
  const Queue::Scope scope(queue);
  const Array share = queue.map("Minimum", out, queue.constant(x.dtype, number(-far_left)));
  const Array t = queue.temporary(x);
  scale(queue, t, share, number(gelu_factor));
  const Array correction = rounding_error(queue, share, t);
  queue.call("Erfc", t, share);
  multiply(queue, t, t, t);
  queue.call("Neg", t, t);
  queue.call("Exp", t, t);
  multiply(queue, correction, correction, t);
  scale(queue, correction, correction, number(-2 * std::numbers::inv_sqrtpi));
  add(queue, share, share, correction);
  scale(queue, share, share, number(0.5));
  multiply(queue, out, out, share);
  return out;
}

// `x` is flat, in a compute dtype that the schema allows for `op`. The result may be `x` itself.
inline Array apply_unary(Queue& queue, UnaryOp op, const Array& x) {
  const bool is_complex = is_complex_dtype(x.dtype);
  const bool never_negative = x.dtype.code == OPRACK_CODE_UINT || x.dtype == OPRACK_BOOL;
  switch (op) {
    case UnaryOp::identity:
      return x;
    case UnaryOp::neg:
      return negated(queue, x);
    case UnaryOp::abs:
      return never_negative ? x : is_complex ? modulus(queue, x) : queue.map("Abs", x);
    case UnaryOp::conj:
      return conjugated(queue, x);
    case UnaryOp::rcp:
      return reciprocal(queue, x);
    case UnaryOp::sqrt:
      return queue.map("Sqrt", x);
    case UnaryOp::exp:
      return queue.map("Exp", x);
    case UnaryOp::log:
      return queue.map("Log", x);
    case UnaryOp::relu:
      return never_negative ? x : no_less_than(queue, x, 0);
    case UnaryOp::sigmoid:
      return sigmoid(queue, x);
    case UnaryOp::tanh:
      return hyperbolic_tangent(queue, x);
    case UnaryOp::gelu:
      return gelu(queue, x);
    case UnaryOp::silu:
      return silu(queue, x);
    case UnaryOp::sin:
      return queue.map("Sin", x);
    case UnaryOp::cos:
      return queue.map("Cos", x);
    case UnaryOp::tan:
      return queue.map("Tan", x);
    case UnaryOp::sinh:
      return queue.map("Sinh", x);
    case UnaryOp::cosh:
      return queue.map("Cosh", x);
    case UnaryOp::asin:
      return arcsine(queue, x);
    case UnaryOp::acos:
      return arccosine(queue, x);
    case UnaryOp::atan:
      return arctangent(queue, x);
    case UnaryOp::ceil:
      return is_float_dtype(x.dtype) ? queue.map("Ceil", x) : x;
    case UnaryOp::floor:
      return is_float_dtype(x.dtype) ? queue.map("Floor", x) : x;
  }
  unsupported("the unary op is newer than this kernel");
}

}  // namespace oprack::elementwise::npu
