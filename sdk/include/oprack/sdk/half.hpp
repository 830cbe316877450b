// The 16-bit floating-point storage types and their scalar conversions, for host and device code.
#pragma once

// OPRACK_DEVICE_SOURCE marks text that is flattened for a run-time GPU compiler: it has no
// standard library, and every function in it is a device function.
#if defined(OPRACK_DEVICE_SOURCE) || defined(__CUDA_ARCH__)
#define OPRACK_ON_DEVICE 1
#else
#define OPRACK_ON_DEVICE 0
#endif

#if defined(__CUDACC__) && !defined(OPRACK_DEVICE_SOURCE)
#define OPRACK_HOST_DEVICE __host__ __device__
#else
#define OPRACK_HOST_DEVICE
#endif

namespace oprack::sdk {

/// IEEE 754 binary16. For storage only: arithmetic happens in `float`.
struct f16 {
  unsigned short bits;
};

/// The upper half of a `float`. For storage only: arithmetic happens in `float`.
struct bf16 {
  unsigned short bits;
};

/// Reads the bytes of `from` as a `To` of the same size.
template <class To, class From>
OPRACK_HOST_DEVICE inline To reinterpret(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#if OPRACK_ON_DEVICE
  memcpy(&to, &from, sizeof to);
#else
  __builtin_memcpy(&to, &from, sizeof to);
#endif
  return to;
}

/// The conversion is exact.
OPRACK_HOST_DEVICE inline float to_float(f16 x) {
#if OPRACK_ON_DEVICE
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const unsigned magnitude = x.bits & 0x7fffU;
  unsigned wide = (magnitude << 13) + (112U << 23);
  if (magnitude >= 0x7c00U) wide |= magnitude == 0x7c00U ? 0x7f800000U : 0x7fc00000U;
  if (magnitude < 0x0400U) wide = reinterpret<unsigned>(static_cast<float>(magnitude) * 0x1p-24F);
  return reinterpret<float>(wide | (x.bits & 0x8000U) << 16);
#endif
}

/// The conversion is exact.
OPRACK_HOST_DEVICE inline float to_float(bf16 x) {
  return reinterpret<float>(static_cast<unsigned>(x.bits) << 16);
}

/// Rounds to nearest even; 65520 and above become infinity.
OPRACK_HOST_DEVICE inline f16 to_f16(float x) {
#if OPRACK_ON_DEVICE
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
#else
  const auto bits = reinterpret<unsigned>(x);
  const unsigned magnitude = bits & 0x7fffffffU;
  unsigned narrow = (magnitude - (112U << 23) + 0x0fffU + (magnitude >> 13 & 1U)) >> 13;
  if (magnitude >= 143U << 23) narrow = 0x7c00U;
  if (magnitude > 0x7f800000U) narrow = 0x7e00U | (magnitude >> 13 & 0x03ffU);
  // One ULP of 0.5 equals the spacing of subnormal f16 values, so adding 0.5 does the rounding.
  if (magnitude < 113U << 23) {
    narrow = reinterpret<unsigned>(reinterpret<float>(magnitude) + 0.5F) & 0x07ffU;
  }
  return {static_cast<unsigned short>(narrow | (bits >> 16 & 0x8000U))};
#endif
}

/// Rounds to nearest even.
OPRACK_HOST_DEVICE inline bf16 to_bf16(float x) {
#if OPRACK_ON_DEVICE
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
#else
  const auto bits = reinterpret<unsigned>(x);
  const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
  const unsigned rounded = is_nan ? bits | 0x00400000U : bits + 0x7fffU + (bits >> 16 & 1U);
  return {static_cast<unsigned short>(rounded >> 16)};
#endif
}

namespace detail {

/// Rounds towards zero and sets the last bit if anything was lost. A second rounding, to a format
/// at least two bits shorter, then gives what a single rounding would.
OPRACK_HOST_DEVICE inline float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  if (!(back < x || back > x)) return nearest;
  const bool overshot = (back > x) == (x > 0);
  return reinterpret<float>((reinterpret<unsigned>(nearest) - (overshot ? 1U : 0U)) | 1U);
}

}  // namespace detail

/// Rounds once, to nearest even.
OPRACK_HOST_DEVICE inline f16 to_f16(double x) { return to_f16(detail::round_to_odd(x)); }

/// Rounds once, to nearest even.
OPRACK_HOST_DEVICE inline bf16 to_bf16(double x) { return to_bf16(detail::round_to_odd(x)); }

}  // namespace oprack::sdk
