// Converts arrays from one element type to another on the CPU.
#pragma once

#include <cstddef>

#include "oprack/sdk/vec/memory.hpp"

namespace oprack::sdk {

template <class From, class To>
void convert(const From* from, To* to, std::size_t count);

namespace detail {

/// Converts in blocks of a fixed size, which compilers vectorise at any level of optimisation.
template <class From, class To, class Function>
OPRACK_INLINE void convert_each(const From* __restrict from, To* __restrict to, std::size_t count,
                                Function function) {
  constexpr std::size_t block = vec<u8>::lanes;
  for (; count >= block; count -= block, from += block, to += block) {
#pragma GCC unroll 1
    for (std::size_t i = 0; i < block; ++i) to[i] = function(from[i]);
  }
  // The bound tells the compiler that vectorising this loop is not worth its time.
  for (std::size_t i = 0; i < count % block; ++i) to[i] = function(from[i]);
}

/// Between a half-precision type and its compute type.
template <class From, class To>
void convert_lanes(const From* from, To* to, std::size_t count) {
  constexpr std::size_t lanes = vec<compute_t<From>>::lanes;
  for (; count >= lanes; count -= lanes, from += lanes, to += lanes) store(to, load(from));
  if (count > 0) store(to, load(from, static_cast<int>(count)), static_cast<int>(count));
}

/// Fills a buffer of `Middle` with `first`, a piece at a time, and converts that to `To`.
template <class Middle, class From, class To>
void convert_through(void (*first)(const From*, Middle*, std::size_t), const From* from, To* to,
                     std::size_t count) {
  constexpr std::size_t piece = 512;
  Middle middle[piece];
  for (std::size_t done = 0; done < count; done += piece) {
    const std::size_t size = count - done < piece ? count - done : piece;
    first(from + done, middle, size);
    convert(middle, to + done, size);
  }
}

template <class From>
void convert_before_half(const From* from, f32* to, std::size_t count) {
  convert_each(from, to, count, [](From x) { return before_half(x); });
}

}  // namespace detail

/// `element_cast` on `count` packed elements. The arrays must not overlap. Most pairs of types
/// share the loops of other pairs, so that instantiating all of them stays cheap.
template <class From, class To>
void convert(const From* from, To* to, std::size_t count) {
  if constexpr (is_same<From, To> && !is_bool<To>) {
    if (count > 0) __builtin_memcpy(to, from, count * sizeof(To));
  } else if constexpr (is_complex<From> && is_complex<To>) {
    convert(reinterpret_cast<const real_t<From>*>(from), reinterpret_cast<real_t<To>*>(to),
            2 * count);
  } else if constexpr (is_same<compute_t<From>, To> || is_same<From, compute_t<To>>) {
    detail::convert_lanes(from, to, count);
  } else if constexpr (is_half<real_t<From>> && !is_same<complex<From>, To>) {
    detail::convert_through<compute_t<From>>(convert, from, to, count);
  } else if constexpr (is_complex<From> && !is_bool<To> && !is_same<real_t<From>, To>) {
    detail::convert_through<real_t<From>>(convert, from, to, count);
  } else if constexpr (is_complex<To> && !is_same<From, real_t<To>>) {
    detail::convert_through<real_t<To>>(convert, from, to, count);
  } else if constexpr (is_bool<From> && !is_one_of<To, boolean, u8>) {
    detail::convert_through<u8>(convert, from, to, count);
  } else if constexpr (is_half<To> && sizeof(From) <= 2) {
    detail::convert_through<f32>(convert, from, to, count);
  } else if constexpr (is_half<To>) {
    detail::convert_through<f32>(detail::convert_before_half, from, to, count);
  } else if constexpr (is_integer<From> && is_signed_integer<To>) {
    convert(from, reinterpret_cast<unsigned_t<To>*>(to), count);
  } else if constexpr (is_signed_integer<From> && !is_float<To> && sizeof(To) <= sizeof(From)) {
    convert(reinterpret_cast<const unsigned_t<From>*>(from), to, count);
  } else {
    detail::convert_each(from, to, count, [](From x) { return element_cast<To>(x); });
  }
}

}  // namespace oprack::sdk
