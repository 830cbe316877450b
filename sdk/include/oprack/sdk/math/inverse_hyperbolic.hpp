// The inverse hyperbolic functions of real numbers.
#pragma once

#include "oprack/sdk/math/complex.hpp"

namespace oprack::sdk {

#if OPRACK_SIMD

namespace detail {

/// log(1 + excess). Where a is so large that `excess` may have overflowed, it is log(2 a) instead.
template <class T>
OPRACK_INLINE vec<T> log1p_or_log_of_twice(vec<T> excess, vec<T> a) {
  const auto far = a > dwarfs_one<T>;
  return log1p(select(far, a, excess)) + select(far, ln2, 0);
}

}  // namespace detail

template <Real T>
OPRACK_INLINE vec<T> asinh(vec<T> x) {
  const vec<T> a = abs(x);
  return copysign(detail::log1p_or_log_of_twice(detail::expm1_of_asinh(a), a), x);
}

template <Real T>
OPRACK_INLINE vec<T> acosh(vec<T> x) {
  const vec<T> t = x - 1;
  const vec<T> y = detail::log1p_or_log_of_twice(t + sqrt(fma(t, t, 2 * t)), x);
  return select(x < 1, not_a_number<T>(), y);
}

template <Real T>
OPRACK_INLINE vec<T> atanh(vec<T> x) {
  const vec<T> a = abs(x);
  return copysign(0.5 * log1p(2 * a / (1 - a)), x);
}

#else

OPRACK_FROM_LIBRARY(asinh)
OPRACK_FROM_LIBRARY(acosh)
OPRACK_FROM_LIBRARY(atanh)

#endif

}  // namespace oprack::sdk
