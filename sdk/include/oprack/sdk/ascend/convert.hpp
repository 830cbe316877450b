// Converts between any two dtypes, by the rules of element_cast.
#pragma once

#include <cmath>

#include "oprack/sdk/ascend/arithmetic.hpp"

namespace oprack::sdk::ascend {

inline void convert(Queue& queue, const Array& to, const Array& from);

// Returns a new packed array with the values of `x`.
inline Array copy_of(Queue& queue, const Array& x, oprack_dtype dtype) {
  const Array out = queue.temporary(dtype, x);
  convert(queue, out, x);
  return out;
}

// Returns `x` as a packed array of `dtype`. The result may be `x` itself, so do not write to it.
inline Array load(Queue& queue, const Array& x, oprack_dtype dtype) {
  return x.dtype == dtype && dtype != OPRACK_BOOL ? packed(queue, x) : copy_of(queue, x, dtype);
}

// Calls `write` to fill a packed array of `dtype`, and leaves those values in `out`.
template <class Write>
void store(Queue& queue, const Array& out, oprack_dtype dtype, Write write) {
  if (out.dtype == dtype && is_packed(out)) return write(reshaped(out, shape_of(out)));
  const Array staged = queue.temporary(dtype, out);
  write(staged);
  convert(queue, out, staged);
}

namespace detail {

// aclnnCast's result is unspecified for a value out of range, so such values bypass it.
inline void saturate(Queue& queue, const Array& out, const Array& x) {
  const bool is_signed = out.dtype.code == OPRACK_CODE_INT;
  const int digits = out.dtype.bits - (is_signed ? 1 : 0);
  const auto highest = static_cast<int64_t>(~uint64_t{0} >> (64 - digits));
  const oprack_scalar lowest = whole(is_signed ? ~highest : 0);
  const Array above = at_least(queue, x, queue.constant(x.dtype, number(std::ldexp(1.0, digits))));
  const Array below = at_least(queue, queue.constant(x.dtype, lowest), x);
  const Array inside = queue.temporary(x);
  select(queue, inside, queue.map("Maximum", above, below), queue.constant(x.dtype, whole(0)), x);
  queue.call("Cast", inside, out.dtype, out);
  select(queue, out, above, queue.constant(out.dtype, whole(highest)), out);
  select(queue, out, below, queue.constant(out.dtype, lowest), out);
}

inline void convert_from_complex(Queue& queue, const Array& out, const Array& z) {
  if (is_complex_dtype(out.dtype)) return convert(queue, pairs(out), pairs(z));
  if (out.dtype != OPRACK_BOOL) return convert(queue, out, real_part(z));
  const Array real_is_set = load(queue, real_part(z), OPRACK_BOOL);
  add(queue, out, real_is_set, load(queue, imaginary_part(z), OPRACK_BOOL));
}

// Both arrays are flat.
inline void convert_block(Queue& queue, const Array& out, const Array& x) {
  if (is_complex_dtype(x.dtype)) {
    convert_from_complex(queue, out, x);
  } else if (is_complex_dtype(out.dtype)) {
    const Array re = load(queue, x, real_dtype(out.dtype));
    const Array im = queue.temporary(re);
    queue.fill(im, whole(0));
    queue.call("Complex", re, im, out);
  } else if (x.dtype == OPRACK_BOOL) {
    // Any byte but 0 is true.
    queue.call("Cast", differs(queue, as_unsigned(x), 0), out.dtype, out);
  } else if (is_integer_dtype(out.dtype) && is_float_dtype(x.dtype)) {
    saturate(queue, out, load(queue, x, compute_dtype(x.dtype)));
  } else if (is_integer_dtype(out.dtype) && out.dtype.bits <= x.dtype.bits) {
    // aclnnCast does not promise to wrap; the low bytes are the wrapped value.
    copy(queue, out, piece(x, out.dtype));
  } else if (is_integer_dtype(out.dtype)) {
    const Array wide = piece(out, OPRACK_DTYPE(x.dtype.code, out.dtype.bits));
    queue.call("Cast", x, wide.dtype, wide);
  } else {
    queue.call("Cast", x, out.dtype, out);
  }
}

}  // namespace detail

// The arrays have the same shape, and any rank and strides.
inline void convert(Queue& queue, const Array& to, const Array& from) {
  if (to.dtype == from.dtype && to.dtype != OPRACK_BOOL) return copy(queue, to, from);
  for_each_block(queue, {to, from}, {}, [&](const Arrays& block, int64_t) {
    const Array x = flat(packed(queue, block[1]));
    const bool direct = is_packed(block[0]);
    const Array out = direct ? block[0] : queue.temporary(block[0]);
    detail::convert_block(queue, flat(out), x);
    if (!direct) copy(queue, block[0], out);
  });
}

}  // namespace oprack::sdk::ascend
