// Comparisons, and choices by them, on the arrays that arithmetic.hpp describes.
#pragma once

#include "oprack/sdk/ascend/convert.hpp"

namespace oprack::sdk::ascend {

// These three take arrays of bool that have one shape.
inline Array inverted(Queue& queue, const Array& x) { return differs(queue, x, 1); }
inline Array both(Queue& queue, const Array& x, const Array& y) {
  return queue.map("Minimum", x, y);
}
inline Array either(Queue& queue, const Array& x, const Array& y) {
  return queue.map("Maximum", x, y);
}

// Like `at_least`, these take neither bool, i16 nor complex numbers, and are false for NaN.
inline Array exceeds(Queue& queue, const Array& x, const Array& y) {
  const Array no_less = at_least(queue, x, y);
  return both(queue, no_less, inverted(queue, at_least(queue, y, x)));
}
inline Array matches(Queue& queue, const Array& x, const Array& y) {
  const Array no_less = at_least(queue, x, y);
  return both(queue, no_less, at_least(queue, y, x));
}

inline Array nan_places(Queue& queue, const Array& x) {
  return inverted(queue, at_least(queue, x, x));
}

// For any real dtype. Both pass NaN on.
inline void maximum(Queue& queue, const Array& out, const Array& x, const Array& y) {
  if (!is_wide_unsigned(x)) return queue.call("Maximum", x, y, out);
  const Queue::Scope scope(queue);
  select(queue, out, at_least(queue, x, y), x, y);
}
inline void minimum(Queue& queue, const Array& out, const Array& x, const Array& y) {
  if (!is_wide_unsigned(x)) return queue.call("Minimum", x, y, out);
  const Queue::Scope scope(queue);
  select(queue, out, at_least(queue, x, y), y, x);
}

}  // namespace oprack::sdk::ascend
