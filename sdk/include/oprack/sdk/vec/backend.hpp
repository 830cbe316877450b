// Chooses what a vec<T> is made of: a SIMD register where the build's flags allow, else one scalar.
#pragma once

#ifdef OPRACK_DEVICE_SOURCE
#define OPRACK_INLINE __forceinline__
#else
#define OPRACK_INLINE __attribute__((always_inline)) inline
#endif

// Highway is used only on instruction sets that have exact f16 conversion and FMA, which math/
// relies on.
#if defined(OPRACK_DEVICE_SOURCE)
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
#else
#include "oprack/sdk/vec/scalar_backend.hpp"
#endif
