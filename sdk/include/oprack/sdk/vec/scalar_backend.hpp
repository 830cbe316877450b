// The primitives of vec<T> on one scalar: for GPU threads and for CPUs without usable SIMD.
#pragma once

#include "oprack/sdk/element.hpp"

#ifndef OPRACK_DEVICE_SOURCE
#include <math.h>
#endif

#define OPRACK_AVX512 0

namespace oprack::sdk::detail {

template <class T>
struct ScalarBackend {
  using Raw = T;
  using Mask = bool;
  static constexpr int lanes = 1;

  // Integers compute as unsigned, and no narrower than int, so that overflow is defined.
  using Wrapping = conditional_t<is_float<T>, T, conditional_t<sizeof(T) == 8, u64, u32>>;

  OPRACK_INLINE static T broadcast(T x) { return x; }
  OPRACK_INLINE static T add(T a, T b) { return T(Wrapping(a) + Wrapping(b)); }
  OPRACK_INLINE static T subtract(T a, T b) { return T(Wrapping(a) - Wrapping(b)); }
  OPRACK_INLINE static T multiply(T a, T b) { return T(Wrapping(a) * Wrapping(b)); }
  OPRACK_INLINE static T negate(T x) { return T(-Wrapping(x)); }
  OPRACK_INLINE static T abs(T x) {
    if constexpr (is_float<T>) {
      return ::fabs(x);
    } else {
      return x < 0 ? negate(x) : x;
    }
  }

  OPRACK_INLINE static T fma(T a, T b, T c) { return ::fma(a, b, c); }
  OPRACK_INLINE static T sqrt(T x) { return ::sqrt(x); }
  OPRACK_INLINE static T floor(T x) { return ::floor(x); }
  OPRACK_INLINE static T ceil(T x) { return ::ceil(x); }
  OPRACK_INLINE static T round(T x) { return ::rint(x); }
  OPRACK_INLINE static T trunc(T x) { return ::trunc(x); }
  OPRACK_INLINE static T copysign(T magnitude, T sign) { return ::copysign(magnitude, sign); }
  OPRACK_INLINE static T at_most(T x, T limit) { return x > limit ? limit : x; }
  OPRACK_INLINE static T at_least(T x, T limit) { return x < limit ? limit : x; }

  template <int bits>
  OPRACK_INLINE static T shift_left(T x) {
    return T(Wrapping(x) << bits);
  }
  template <int bits>
  OPRACK_INLINE static T shift_right(T x) {
    return T(x >> bits);
  }
  template <class From>
  OPRACK_INLINE static T from_bits(From x) {
    return reinterpret<T>(x);
  }

  OPRACK_INLINE static bool rebind(bool m) { return m; }
  OPRACK_INLINE static bool both(bool a, bool b) { return a && b; }
  OPRACK_INLINE static bool either(bool a, bool b) { return a || b; }
  OPRACK_INLINE static bool differ(bool a, bool b) { return a != b; }
  OPRACK_INLINE static bool invert(bool m) { return !m; }
  OPRACK_INLINE static bool any(bool m) { return m; }
  OPRACK_INLINE static bool all(bool m) { return m; }
  OPRACK_INLINE static T select(bool m, T yes, T no) { return m ? yes : no; }

  template <class Stored>
  OPRACK_INLINE static T load(const Stored* from) {
    return widen(*from);
  }
  template <class Stored>
  OPRACK_INLINE static void store(Stored* to, T x) {
    *to = narrow<Stored>(x);
  }
  template <class Stored>
  OPRACK_INLINE static void load_pairs(const complex<Stored>* from, T& re, T& im) {
    re = widen(from->re);
    im = widen(from->im);
  }
  template <class Stored>
  OPRACK_INLINE static void store_pairs(complex<Stored>* to, T re, T im) {
    *to = {narrow<Stored>(re), narrow<Stored>(im)};
  }
  OPRACK_INLINE static void store_mask(u8* to, bool m) { *to = m; }
};

}  // namespace oprack::sdk::detail
