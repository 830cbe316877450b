// Complex numbers in a SIMD register, interleaved as they are in memory.
#pragma once

#include <cstring>
#include <utility>

#include "oprack/sdk/element.hpp"

namespace oprack::signal::cpu {

#if defined(__AVX512F__)
inline constexpr int register_bytes = 64;
#elif defined(__AVX__)
inline constexpr int register_bytes = 32;
#else
inline constexpr int register_bytes = 16;
#endif

template <class T, int bytes>
struct VectorOf {
  using type [[gnu::vector_size(bytes)]] = T;
};
template <class T, int bytes = register_bytes>
using Vector = typename VectorOf<T, bytes>::type;

template <class T, int size = register_bytes / sizeof(sdk::complex<T>)>
struct Packet {
  static constexpr int count = size;
  using Parts = Vector<T, size * sizeof(sdk::complex<T>)>;

  Parts parts;

  static Packet load(const sdk::complex<T>* from) {
    Packet packet;
    std::memcpy(&packet.parts, from, sizeof(Parts));
    return packet;
  }
  void store(sdk::complex<T>* to) const { std::memcpy(to, &parts, sizeof parts); }

  friend Packet operator+(Packet a, Packet b) { return {a.parts + b.parts}; }
  friend Packet operator-(Packet a, Packet b) { return {a.parts - b.parts}; }
  friend Packet operator*(Packet a, T factor) { return {a.parts * factor}; }
  friend Packet operator*(Packet a, Packet b) {
    const Parts real = b.shuffled([](int i) { return i & ~1; });
    const Parts imaginary = b.shuffled([](int i) { return i | 1; });
    const Parts swapped = a.conjugate().shuffled([](int i) { return i ^ 1; });
    return {a.parts * real + swapped * imaginary};
  }

  Packet conjugate() const {
    return [&]<int... i>(std::integer_sequence<int, i...>) {
      return Packet{parts * Parts{static_cast<T>(i % 2 ? -1 : 1)...}};
    }
    (Indices());
  }
  Packet reversed() const {
    return {shuffled([](int i) { return (2 * size - 1 - i) ^ 1; })};
  }

 private:
  using Indices = std::make_integer_sequence<int, 2 * size>;

  // Part i is taken from part `source(i)`.
  template <class Source>
  Parts shuffled(Source /*source*/) const {
    return [&]<int... i>(std::integer_sequence<int, i...>) {
      return __builtin_shufflevector(parts, parts, Source()(i)...);
    }
    (Indices());
  }
};

// Calls `body(packet, index)` for each packet of a range. The first argument only gives the type.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_packet(int64_t index, int64_t end, Body body) {
  for (; index + Packet<T>::count <= end; index += Packet<T>::count) body(Packet<T>{}, index);
  for (; index < end; ++index) body(Packet<T, 1>{}, index);
}

}  // namespace oprack::signal::cpu
