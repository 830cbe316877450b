// Normal deviates from a ziggurat. It uses only operations that IEEE 754 defines to the last bit.
#include "io/random_source.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace oprack::io {
namespace {

// The C library's logarithm differs between platforms in its last bit.
double portable_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;  // of atanh(s) / s
  for (int term = 21; term > 0; term -= 2) series = series * (s * s) + 1.0 / term;
  return exponent * std::numbers::ln2 + 2 * s * series;
}

// The curve exp(-x^2 / 2) is covered by layers of equal area; the lowest includes the tail.
constexpr int layer_count = 256;
constexpr double tail_start = 3.654152885361009;
constexpr double height_at_tail = 1.2602859304985965e-3;
constexpr double layer_area = 4.9286732339746515e-3;

// Layer i is `width[i]` wide, and spans from `height[i]` up to `height[i + 1]`.
struct Ziggurat {
  std::array<double, layer_count + 1> width{};
  std::array<double, layer_count + 1> height{};

  Ziggurat() {
    width[0] = layer_area / height_at_tail;
    width[1] = tail_start;
    height[1] = height_at_tail;
    for (int i = 2; i < layer_count; ++i) {
      height[i] = height[i - 1] + layer_area / width[i - 1];
      width[i] = std::sqrt(-2 * portable_log(height[i]));
    }
    height[layer_count] = 1;
  }
};

}  // namespace

double RandomSource::normal_tail() {
  for (;;) {
    const double excess = -portable_log(1 - fraction()) / tail_start;
    if (-2 * portable_log(1 - fraction()) > excess * excess) return tail_start + excess;
  }
}

void RandomSource::fill_normal(double* values, int64_t count) {
  static const Ziggurat ziggurat;
  const auto& [width, height] = ziggurat;
  for (int64_t done = 0; done < count;) {
    // The low 8 bits choose the layer, the next is the sign, and the top 53 are the position.
    const uint64_t drawn = bits();
    const auto layer = static_cast<int>(drawn % layer_count);
    double x = fraction_of(drawn) * width[layer];
    if (x >= width[layer + 1]) [[unlikely]] {
      if (layer == 0) {
        x = normal_tail();
      } else {
        const double y = height[layer] + fraction() * (height[layer + 1] - height[layer]);
        if (-2 * portable_log(y) <= x * x) continue;
      }
    }
    values[done++] = std::bit_cast<double>(std::bit_cast<uint64_t>(x) | (drawn >> 8 << 63));
  }
}

}  // namespace oprack::io
