// Chooses what a vec<T> is made of: a SIMD register where the build's flags allow, else one scalar.
// In a pack's library of schemas it is a symbol, so that running a formula records it.
#pragma once

#ifdef OPRACK_DEVICE_SOURCE
#define OPRACK_INLINE __forceinline__
#else
#define OPRACK_INLINE __attribute__((always_inline)) inline
#endif

#if defined(OPRACK_ROLE_SCHEMAS) && !defined(OPRACK_DEVICE_SOURCE)
#define OPRACK_RECORDING 1
#else
#define OPRACK_RECORDING 0
#endif

// Highway is used only on instruction sets that have exact f16 conversion and FMA, which math/
// relies on.
#if defined(OPRACK_DEVICE_SOURCE) || OPRACK_RECORDING
#define OPRACK_SIMD 0
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && defined(__BMI2__)
#define OPRACK_SIMD 1
#elif defined(__aarch64__)
#define OPRACK_SIMD 1
#else
#define OPRACK_SIMD 0
#endif

#if OPRACK_SIMD
#include "oprack/sdk/vec/simd_backend.hpp"
#elif OPRACK_RECORDING
#include "oprack/sdk/vec/recording_backend.hpp"
#else
#include "oprack/sdk/vec/scalar_backend.hpp"

namespace oprack::sdk::detail {

template <class T>
struct Backend : ScalarBackend<T> {};

}  // namespace oprack::sdk::detail
#endif

// Begins a function that is recorded as one step of the operator `op`, and not by its body.
#if OPRACK_RECORDING
#define OPRACK_RECORD_AS(op, first, ...)                                             \
  if (auto* tape = ::oprack::sdk::detail::tape_of(first __VA_OPT__(, ) __VA_ARGS__)) \
  return ::oprack::sdk::detail::record_as(*tape, op, first __VA_OPT__(, ) __VA_ARGS__)
#else
#define OPRACK_RECORD_AS(...) static_assert(true)
#endif
