// The standard functions where a vec is one scalar: those of the C library, or of CUDA.
#pragma once

#include "oprack/sdk/vec.hpp"

namespace oprack::sdk {

#define OPRACK_FROM_LIBRARY(name)       \
  template <Real T>                     \
  OPRACK_INLINE vec<T> name(vec<T> x) { \
    OPRACK_RECORD_AS("math." #name, x); \
    return ::name(x.raw);               \
  }

OPRACK_FROM_LIBRARY(exp)
OPRACK_FROM_LIBRARY(expm1)
OPRACK_FROM_LIBRARY(log)
OPRACK_FROM_LIBRARY(log1p)
OPRACK_FROM_LIBRARY(sinh)
OPRACK_FROM_LIBRARY(cosh)
OPRACK_FROM_LIBRARY(tanh)
OPRACK_FROM_LIBRARY(sin)
OPRACK_FROM_LIBRARY(cos)
OPRACK_FROM_LIBRARY(tan)
OPRACK_FROM_LIBRARY(asin)
OPRACK_FROM_LIBRARY(acos)
OPRACK_FROM_LIBRARY(atan)

template <Real T>
OPRACK_INLINE vec<T> atan2(vec<T> y, operand<T> x) {
  OPRACK_RECORD_AS("math.atan2", y, x);
  return ::atan2(y.raw, x.raw);
}

template <Real T>
OPRACK_INLINE vec<T> hypot(vec<T> x, operand<T> y) {
#if OPRACK_RECORDING
  if (auto* tape = detail::tape_of(x, y)) {
    return detail::from_raw<T>(
        tape->template add<T>("elementwise.abs", {detail::node_of(*tape, complex_vec<T>(x, y))}));
  }
#endif
  return ::hypot(x.raw, y.raw);
}

/// cos(x) + i sin(x).
template <Real T>
OPRACK_INLINE complex_vec<T> cis(vec<T> x) {
  return {cos(x), sin(x)};
}

}  // namespace oprack::sdk
