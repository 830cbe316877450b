// The element types that tensors store, their traits, and scalar conversions between them.
#pragma once

#include "oprack/sdk/half.hpp"

#ifndef OPRACK_DEVICE_SOURCE
#include <cstdint>
#endif

namespace oprack::sdk {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using i8 = signed char;
using i16 = short;
using i32 = int;
#ifdef OPRACK_DEVICE_SOURCE
using u64 = unsigned long long;
using i64 = long long;
#else
using u64 = std::uint64_t;
using i64 = std::int64_t;
#endif
using f32 = float;
using f64 = double;

/// A stored truth value. Any non-zero byte is true; oprack itself writes only 0 and 1.
struct boolean {
  u8 byte;
};

/// Laid out as C's `_Complex` and `std::complex`.
template <class T>
struct complex {
  T re;
  T im;
};

using c32 = complex<f16>;
using c64 = complex<f32>;
using c128 = complex<f64>;

// The traits are spelt out because device source has no <type_traits>.
template <class A, class B>
inline constexpr bool is_same = false;
template <class T>
inline constexpr bool is_same<T, T> = true;

template <class T, class... Choices>
inline constexpr bool is_one_of = (is_same<T, Choices> || ...);

template <class T>
inline constexpr bool is_bool = is_one_of<T, boolean, bool>;
template <class T>
inline constexpr bool is_signed_integer = is_one_of<T, i8, i16, i32, i64>;
template <class T>
inline constexpr bool is_unsigned_integer = is_one_of<T, u8, u16, u32, u64>;
template <class T>
inline constexpr bool is_integer = is_signed_integer<T> || is_unsigned_integer<T>;
template <class T>
inline constexpr bool is_half = is_one_of<T, f16, bf16>;
/// Whether `T` is a real floating-point type.
template <class T>
inline constexpr bool is_float = is_one_of<T, f16, bf16, f32, f64>;
template <class T>
inline constexpr bool is_complex = is_one_of<T, c32, c64, c128>;

namespace detail {

template <bool condition, class Then, class Else>
struct Conditional {
  using type = Then;
};
template <class Then, class Else>
struct Conditional<false, Then, Else> {
  using type = Else;
};

template <class T>
struct RealPart {
  using type = T;
};
template <class T>
struct RealPart<complex<T>> {
  using type = T;
};

}  // namespace detail

template <bool condition, class Then, class Else>
using conditional_t = typename detail::Conditional<condition, Then, Else>::type;

/// The type in which arithmetic on a stored `T` happens.
template <class T>
using compute_t =
    conditional_t<is_half<T>, f32,
                  conditional_t<is_same<T, c32>, c64, conditional_t<is_bool<T>, bool, T>>>;

/// The type of one part of a complex `T`; any other `T` itself.
template <class T>
using real_t = typename detail::RealPart<T>::type;

/// The unsigned integer as wide as `T`.
template <class T>
using unsigned_t =
    conditional_t<sizeof(T) == 1, u8,
                  conditional_t<sizeof(T) == 2, u16, conditional_t<sizeof(T) == 4, u32, u64>>>;

/// The signed integer as wide as `T`.
template <class T>
using signed_t =
    conditional_t<sizeof(T) == 1, i8,
                  conditional_t<sizeof(T) == 2, i16, conditional_t<sizeof(T) == 4, i32, i64>>>;

/// The greatest and least values of an integer type.
template <class T>
inline constexpr T highest = static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + is_signed_integer<T>));
template <class T>
inline constexpr T lowest = static_cast<T>(~highest<T>);

/// Converts a stored value to its compute type, exactly.
template <class T>
OPRACK_HOST_DEVICE inline compute_t<T> widen(T x) {
  if constexpr (is_half<T>) {
    return to_float(x);
  } else if constexpr (is_same<T, c32>) {
    return {to_float(x.re), to_float(x.im)};
  } else if constexpr (is_same<T, boolean>) {
    return x.byte != 0;
  } else {
    return x;
  }
}

/// A computed value as the stored type `T`, rounded to nearest even.
template <class T>
OPRACK_HOST_DEVICE inline T narrow(compute_t<T> x) {
  if constexpr (is_same<T, f16>) {
    return to_f16(x);
  } else if constexpr (is_same<T, bf16>) {
    return to_bf16(x);
  } else if constexpr (is_same<T, c32>) {
    return {to_f16(x.re), to_f16(x.im)};
  } else if constexpr (is_same<T, boolean>) {
    return {static_cast<u8>(x)};
  } else {
    return x;
  }
}

namespace detail {

template <class To, class From>
OPRACK_HOST_DEVICE inline To saturate(From x) {
  constexpr To half_past_highest = highest<To> / 2 + 1;
  constexpr From past_highest = 2 * static_cast<From>(half_past_highest);
  if (x >= past_highest) return highest<To>;
  if (x <= static_cast<From>(lowest<To>)) return lowest<To>;
  return x < past_highest ? static_cast<To>(x) : To{0};
}

/// Converts `x` to a float without double rounding: the result rounds to the same f16 or bf16 as
/// `x` does.
template <class From>
OPRACK_HOST_DEVICE inline f32 before_half(From x) {
  if constexpr (is_same<From, f32> || sizeof(From) <= 2) {
    return static_cast<f32>(x);
  } else if constexpr (is_integer<From> && sizeof(From) == 8) {
    // Past 2^53, the low bits matter only for breaking ties, so they are folded into one sticky
    // bit.
    const bool is_long = x >> 53 != 0 && x >> 53 != static_cast<From>(-1);
    if (is_long && (x & 0xfff) != 0) x = (x & ~From{0xfff}) | 0x800;
    return round_to_odd(static_cast<f64>(x));
  } else {
    return round_to_odd(static_cast<f64>(x));
  }
}

}  // namespace detail

/// Converts between any two element types. Integers wrap; a float saturates to an integer, with
/// NaN giving 0; floats round once; complex to real drops the imaginary part; to bool is `!= 0`.
template <class To, class From>
OPRACK_HOST_DEVICE inline To element_cast(From x) {
  if constexpr (is_same<To, From> && !is_bool<To>) {
    return x;
  } else if constexpr (is_same<complex<From>, To>) {
    return {x, From{}};
  } else if constexpr (!is_same<From, compute_t<From>>) {
    return element_cast<To>(widen(x));
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return {element_cast<real_t<To>>(x.re), element_cast<real_t<To>>(x.im)};
  } else if constexpr (is_complex<From> && is_bool<To>) {
    return narrow<To>(x.re != 0 || x.im != 0);
  } else if constexpr (is_complex<From>) {
    return element_cast<To>(x.re);
  } else if constexpr (is_complex<To>) {
    return {element_cast<real_t<To>>(x), real_t<To>{}};
  } else if constexpr (is_bool<To>) {
    return narrow<To>(x != 0);
  } else if constexpr (is_half<To>) {
    return narrow<To>(detail::before_half(x));
  } else if constexpr (is_integer<To> && is_float<From>) {
    return detail::saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace oprack::sdk
