// Random bits and normal deviates that are the same on every platform.
#pragma once

#include <cstdint>

namespace oprack::io {

// SplitMix64, with Marsaglia and Tsang's ziggurat for normal deviates.
class RandomSource {
 public:
  RandomSource(uint64_t seed, uint64_t sequence) : state_(mix(mix(seed + step) + sequence)) {}

  uint64_t bits() { return mix(state_ += step); }
  // Uniform in [0, 1).
  double fraction() { return fraction_of(bits()); }
  // Uniform in [0, limit), without bias. A limit of 0 stands for 2^64.
  uint64_t below(uint64_t limit);
  void fill_normal(double* values, int64_t count);

 private:
  static constexpr uint64_t step = 0x9e3779b97f4a7c15;

  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  static double fraction_of(uint64_t bits) {
    return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
  }

  double normal_tail();

  uint64_t state_;
};

inline uint64_t RandomSource::below(uint64_t limit) {
  if (limit == 0) return bits();
  // Lemire's method: the high half of a product, drawn again if the low half is in the remainder.
  for (;;) {
    __extension__ const auto product = static_cast<unsigned __int128>(bits()) * limit;
    const auto low = static_cast<uint64_t>(product);
    if (low >= limit || low >= -limit % limit) return static_cast<uint64_t>(product >> 64);
  }
}

}  // namespace oprack::io
