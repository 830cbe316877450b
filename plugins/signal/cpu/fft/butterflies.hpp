// Butterflies: the short DFTs that an FFT is built from, on packets in registers.
#pragma once

#include <numbers>

#ifdef __FMA__
#include <immintrin.h>
#endif

#include "cpu/packet.hpp"

namespace oprack::signal::cpu {

// Calls `body` with each index below `count`, as a constant.
template <int count, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
  [&]<int... i>(std::integer_sequence<int, i...>) { (body(std::integral_constant<int, i>()), ...); }
  (std::make_integer_sequence<int, count>());
}

// A complex product. It uses intrinsics because compilers do not find fmaddsub by themselves.
template <class T>
[[gnu::always_inline]] inline Packet<T> rotated(Packet<T> x, Vector<T> real, Vector<T> imaginary) {
#ifdef __FMA__
  const auto crossed = x.swapped().parts * imaginary;
#ifdef __AVX512F__
  if constexpr (sdk::is_same<T, float>) return {_mm512_fmaddsub_ps(x.parts, real, crossed)};
  if constexpr (sdk::is_same<T, double>) return {_mm512_fmaddsub_pd(x.parts, real, crossed)};
#else
  if constexpr (sdk::is_same<T, float>) return {_mm256_fmaddsub_ps(x.parts, real, crossed)};
  if constexpr (sdk::is_same<T, double>) return {_mm256_fmaddsub_pd(x.parts, real, crossed)};
#endif
#else
  return {x.parts * real - x.times_minus_i().parts * imaginary};
#endif
}

template <class T>
[[gnu::always_inline]] inline Packet<T> rotated(Packet<T> x, sdk::complex<T> factor) {
  return rotated(x, factor.re - Vector<T>{}, factor.im - Vector<T>{});
}

template <class T>
[[gnu::always_inline]] inline Packet<T> rotated(Packet<T> x, Packet<T> factors) {
#ifdef __AVX512F__
  // These two duplications run in the load unit, which relieves the single shuffle port.
  if constexpr (sdk::is_same<T, float>) {
    return rotated(x, _mm512_maskz_moveldup_ps(0xffff, factors.parts),
                   _mm512_maskz_movehdup_ps(0xffff, factors.parts));
  }
#endif
  return rotated(x, factors.reals(), factors.imaginaries());
}

// The DFT of x[0], x[step], ..., for a length of 2, 4, 8 or 16.
template <int radix, int step = 1, class T>
[[gnu::always_inline]] inline void even_butterfly(const Packet<T>* x, Packet<T>* y) {
  if constexpr (radix == 1) {
    y[0] = x[0];
  } else {
    Packet<T> even[radix / 2], odd[radix / 2];
    even_butterfly<radix / 2, 2 * step>(x, even);
    even_butterfly<radix / 2, 2 * step>(x + step, odd);
#pragma GCC unroll 8
    for (int k = 0; k < radix / 2; ++k) {
      constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
      constexpr auto cosine = static_cast<T>(0.92387953251128675613L);  // cos(pi / 8)
      constexpr auto sine = static_cast<T>(0.38268343236508977173L);
      const int sixteenths = 16 * k / radix;
      Packet<T> turned = odd[k];
      if (sixteenths % 4 == 1) turned = rotated(turned, sdk::complex<T>{cosine, -sine});
      if (sixteenths % 4 == 2) turned = (turned + turned.times_minus_i()) * root_half;
      if (sixteenths % 4 == 3) turned = rotated(turned, sdk::complex<T>{sine, -cosine});
      if (sixteenths >= 4) turned = turned.times_minus_i();
      y[k] = even[k] + turned;
      y[k + radix / 2] = even[k] - turned;
    }
  }
}

// A DFT of odd length, which overwrites x. It halves the multiplications by pairing samples j and
// radix - j, whose roots are conjugates.
template <class T>
[[gnu::always_inline]] inline void odd_butterfly(int radix, const sdk::complex<T>* roots,
                                                 Packet<T>* x, Packet<T>* y, int64_t span) {
  const int half = radix / 2;
  Packet<T> total = x[0];
#pragma GCC unroll 3
  for (int j = 1; j <= half; ++j) {
    const Packet<T> sum = x[j] + x[radix - j];
    x[radix - j] = (x[j] - x[radix - j]).times_minus_i();
    x[j] = sum;
    total = total + sum;
  }
  y[0] = total;
#pragma GCC unroll 3
  for (int k = 1; k <= half; ++k, roots += half) {
    Packet<T> cosines = x[0] + x[1] * roots[0].re;
    Packet<T> sines = x[radix - 1] * roots[0].im;
#pragma GCC unroll 2
    for (int j = 2; j <= half; ++j) {
      cosines = cosines + x[j] * roots[j - 1].re;
      sines = sines + x[radix - j] * roots[j - 1].im;
    }
    y[k * span] = cosines - sines;
    y[(radix - k) * span] = cosines + sines;
  }
}

}  // namespace oprack::signal::cpu
