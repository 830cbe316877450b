// Mathematical functions that several packs need. Each takes the arrays that arithmetic.hpp
// describes, and returns a new array.
#pragma once

#include "oprack/sdk/ascend/comparisons.hpp"
#include "oprack/sdk/ascend/division.hpp"

namespace oprack::sdk::ascend {

inline Array negated(Queue& queue, const Array& x) {
  const Array out = queue.temporary(x);
  if (is_integer_dtype(x.dtype) && x.dtype.bits == 16) {  // aclnnNeg takes no i16
    const Queue::Scope scope(queue);
    subtract(queue, out, queue.constant(x.dtype, whole(0)), x);
  } else if (is_integer_dtype(x.dtype)) {
    queue.call("Neg", as_signed(x), as_signed(out));
  } else if (is_complex_dtype(x.dtype)) {
    queue.call("Neg", pairs(x), pairs(out));
  } else {
    queue.call("Neg", x, out);
  }
  return out;
}

inline Array no_less_than(Queue& queue, const Array& x, double limit) {
  return queue.map("Maximum", x, queue.constant(x.dtype, number(limit)));
}

inline Array reciprocal(Queue& queue, const Array& x) {
  const Array out = queue.temporary(x);
  true_divide(queue, out, queue.constant(x.dtype, whole(1)), x);
  return out;
}

// Returns `size`, negated wherever the sign bit of `x` is set.
inline Array with_sign_of(Queue& queue, const Array& size, const Array& x) {
  const Array out = negated(queue, size);
  select(queue, out, top_bit(queue, x), out, size);
  return out;
}

inline Array complex_of(Queue& queue, const Array& re, const Array& im) {
  const Array out = queue.temporary(complex_dtype(re.dtype), re);
  queue.call("Complex", re, im, out);
  return out;
}

// Takes the exponential of x or -x, whichever cannot overflow.
inline Array sigmoid(Queue& queue, const Array& x) {
  const Array right = at_least(queue, real_part(x), queue.constant(real_dtype(x.dtype), whole(0)));
  const Array one = queue.constant(x.dtype, whole(1));
  const Array small = negated(queue, x);
  select(queue, small, right, small, x);
  queue.call("Exp", small, small);
  const Array out = queue.temporary(x);
  select(queue, out, right, one, small);
  add(queue, small, small, one);
  true_divide(queue, out, out, small);
  return out;
}

// exp(x) - 1. aclnnExpm1 takes no f64, so near 0 this corrects for the rounding error of exp(x),
// which x - log(exp(x)) measures.
inline Array exp_minus_one(Queue& queue, const Array& x) {
  if (x.dtype == OPRACK_F32) return queue.map("Expm1", x);
  const Array one = queue.constant(x.dtype, whole(1));
  const Array grown = queue.map("Exp", x);
  const Array near = queue.map("Log", grown);
  subtract(queue, near, x, near);
  multiply(queue, near, near, grown);
  const Array& out = grown;
  subtract(queue, out, grown, one);
  add(queue, near, near, out);
  const Array size = queue.map("Abs", x);
  select(queue, out, at_least(queue, one, size), near, out);
  select(queue, out, at_least(queue, queue.constant(x.dtype, whole(0)), size), x, out);
  return out;
}

namespace detail {

// Swapping the parts on both sides turns a circular function into a hyperbolic one, and back.
inline Array with_parts_swapped(Queue& queue, const char* name, const Array& z) {
  const Array w = queue.map(name, complex_of(queue, imaginary_part(z), real_part(z)));
  return complex_of(queue, imaginary_part(w), real_part(w));
}

}  // namespace detail

// aclnnTanh takes neither f64 nor complex numbers.
inline Array hyperbolic_tangent(Queue& queue, const Array& x) {
  if (x.dtype == OPRACK_F32) return queue.map("Tanh", x);
  if (is_complex_dtype(x.dtype)) return detail::with_parts_swapped(queue, "Tan", x);
  constexpr double saturated = 20;
  const Array size = queue.map("Abs", x);
  queue.call("Minimum", size, queue.constant(x.dtype, number(saturated)), size);
  add(queue, size, size, size);
  const Array above = exp_minus_one(queue, size);
  add(queue, size, above, queue.constant(x.dtype, whole(2)));
  queue.call("Div", above, size, size);
  return with_sign_of(queue, size, x);
}

// CANN's inverse circular functions take no complex numbers, but its hyperbolic ones do.
inline Array arcsine(Queue& queue, const Array& x) {
  if (!is_complex_dtype(x.dtype)) return queue.map("Asin", x);
  return detail::with_parts_swapped(queue, "Asinh", x);
}

inline Array arctangent(Queue& queue, const Array& x) {
  if (!is_complex_dtype(x.dtype)) return queue.map("Atan", x);
  return detail::with_parts_swapped(queue, "Atanh", x);
}

inline Array arccosine(Queue& queue, const Array& x) {
  if (!is_complex_dtype(x.dtype)) return queue.map("Acos", x);
  const Array w = queue.map("Acosh", x);
  const Array im = with_sign_of(queue, negated(queue, real_part(w)), imaginary_part(x));
  return complex_of(queue, queue.map("Abs", imaginary_part(w)), im);
}

}  // namespace oprack::sdk::ascend
