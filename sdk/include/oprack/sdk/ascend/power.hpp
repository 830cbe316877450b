// Powers with oprack's rules, on the arrays that arithmetic.hpp describes.
#pragma once

#include "oprack/sdk/ascend/convert.hpp"

namespace oprack::sdk::ascend {

// True but for 1 and -1, the integers whose negative powers are not 0.
inline Array lacks_whole_inverse(Queue& queue, const Array& x) {
  const Array result = differs(queue, x, 1);
  if (x.dtype.code == OPRACK_CODE_INT) multiply(queue, result, result, differs(queue, x, -1));
  return result;
}

namespace detail {

// Squares and multiplies once for each bit of the exponent, from the highest. CANN's own integer
// power takes time in proportion to the exponent, and is not said to be exact.
inline void integer_power(Queue& queue, const Array& out, const Array& x, const Array& exponent) {
  const Array result = queue.temporary(out);
  const Array product = queue.temporary(out);
  const Array bits = queue.temporary(exponent);
  queue.fill(result, whole(1));
  copy(queue, bits, exponent);
  for (int bit = 0; bit < (queue.planning() ? 1 : x.dtype.bits); ++bit) {
    const Queue::Scope scope(queue);
    multiply(queue, result, result, result);
    multiply(queue, product, result, x);
    select(queue, result, top_bit(queue, bits), product, result);
    add(queue, bits, bits, bits);
  }
  if (x.dtype.code == OPRACK_CODE_UINT) return copy(queue, out, result);
  // The bits of a negative exponent gave the powers of -1 their sign.
  const Array vanishes = lacks_whole_inverse(queue, x);
  multiply(queue, vanishes, vanishes, top_bit(queue, exponent));
  select(queue, out, vanishes, queue.constant(x.dtype, whole(0)), result);
}

// CANN does not say what it makes of a zero base or exponent.
inline void complex_power(Queue& queue, const Array& out, const Array& x, const Array& exponent) {
  const Array base_is_set = load(queue, x, OPRACK_BOOL);
  const Array exponent_is_set = load(queue, exponent, OPRACK_BOOL);
  const Array zero = queue.constant(real_dtype(x.dtype), whole(0));
  const Array of_zero = queue.temporary(exponent);
  select(queue, of_zero, at_least(queue, zero, real_part(exponent)),
         queue.constant(x.dtype, number(NAN, NAN)), queue.constant(x.dtype, whole(0)));
  queue.call("PowTensorTensor", x, exponent, out);
  select(queue, out, base_is_set, out, of_zero);
  select(queue, out, exponent_is_set, out, queue.constant(x.dtype, whole(1)));
}

}  // namespace detail

// The exponent has the dtype of `x`, and may be one element.
inline void power(Queue& queue, const Array& out, const Array& x, const Array& exponent) {
  const Queue::Scope scope(queue);
  if (is_integer_dtype(x.dtype)) return detail::integer_power(queue, out, x, exponent);
  if (is_complex_dtype(x.dtype)) return detail::complex_power(queue, out, x, exponent);
  queue.call("PowTensorTensor", x, exponent, out);
}

}  // namespace oprack::sdk::ascend
