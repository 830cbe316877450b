// Moves a vec<T> between registers and tensor storage, widening and narrowing on the way.
#pragma once

#include "oprack/sdk/vec/complex.hpp"

namespace oprack::sdk {

/// Reads `lanes` elements. No alignment is needed beyond that of one element.
template <class Stored>
OPRACK_INLINE vec<compute_t<Stored>> load(const Stored* from) {
  using Backend = detail::Backend<lane_t<compute_t<Stored>>>;
  vec<compute_t<Stored>> x;
  if constexpr (is_complex<Stored>) {
    Backend::load_pairs(from, x.re.raw, x.im.raw);
  } else if constexpr (is_bool<Stored>) {
    x.raw = Backend::load(reinterpret_cast<const u8*>(from));
    x = detail::at_most(x, true);
  } else {
    x.raw = Backend::load(from);
  }
  return x;
}

/// Writes `lanes` elements, rounded to nearest even.
template <class Stored>
OPRACK_INLINE void store(Stored* to, operand<compute_t<Stored>> x) {
  using Backend = detail::Backend<lane_t<compute_t<Stored>>>;
  if constexpr (is_complex<Stored>) {
    Backend::store_pairs(to, x.re.raw, x.im.raw);
  } else if constexpr (is_bool<Stored>) {
    Backend::store(reinterpret_cast<u8*>(to), x.raw);
  } else {
    Backend::store(to, x.raw);
  }
}

/// Writes `lanes` bytes, each 0 or 1.
template <class T>
OPRACK_INLINE void store(boolean* to, mask<T> m) {
  detail::Backend<T>::store_mask(reinterpret_cast<u8*>(to), m.raw);
}

#ifndef OPRACK_DEVICE_SOURCE

/// Reads `count` elements, at most `lanes`. The other lanes are 0.
template <class Stored>
OPRACK_INLINE vec<compute_t<Stored>> load(const Stored* from, int count) {
  Stored padded[vec<compute_t<Stored>>::lanes] = {};
  __builtin_memcpy(padded, from, count * sizeof(Stored));
  return load(padded);
}

/// Writes the first `count` lanes of a vec or a mask.
template <class Stored, class Lanes>
OPRACK_INLINE void store(Stored* to, Lanes x, int count) {
  Stored padded[Lanes::lanes];
  store(padded, x);
  __builtin_memcpy(to, padded, count * sizeof(Stored));
}

#endif

}  // namespace oprack::sdk
