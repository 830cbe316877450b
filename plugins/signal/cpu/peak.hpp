// The largest magnitude in an array.
#pragma once

#include <algorithm>
#include <bit>

#include "cpu/packet.hpp"

namespace oprack::signal::cpu {

// Returns NaN if any value is NaN: without their sign bits, floats sort as integers do, NaN last.
template <class T>
T peak_of(const T* values, int64_t count) {
  using Bits = sdk::signed_t<T>;
  constexpr int64_t lanes = register_bytes / sizeof(T);
  constexpr int unrolled = 4;
  Bits peak = 0;
  int64_t i = 0;
  if (count >= unrolled * lanes) {
    Vector<Bits> peaks[unrolled] = {};
    for (; i + unrolled * lanes <= count; i += unrolled * lanes) {
      for (int r = 0; r < unrolled; ++r) {
        Vector<Bits> bits;
        std::memcpy(&bits, values + i + r * lanes, sizeof bits);
        bits &= sdk::highest<Bits>;
        peaks[r] = bits > peaks[r] ? bits : peaks[r];
      }
    }
    for (int r = 1; r < unrolled; ++r) peaks[0] = peaks[r] > peaks[0] ? peaks[r] : peaks[0];
    for (int lane = 0; lane < lanes; ++lane) peak = std::max<Bits>(peak, peaks[0][lane]);
  }
  for (; i < count; ++i) {
    peak = std::max<Bits>(peak, std::bit_cast<Bits>(values[i]) & sdk::highest<Bits>);
  }
  return std::bit_cast<T>(peak);
}

}  // namespace oprack::signal::cpu
