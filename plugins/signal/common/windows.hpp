// Computes windows on the host, in double precision, and gives the bytes of their packed elements.
#pragma once

#include <cmath>
#include <cstring>
#include <numbers>

#include "ops/arguments.hpp"

namespace oprack::signal {

// `shape` takes a place from 0 at the edge to 1/2 in the middle. The other half is its mirror.
template <class Shape>
std::vector<char> symmetric_window(const sdk::Layout& out, bool is_periodic, Shape shape) {
  const int64_t n = out.shape[0];
  const int64_t span = is_periodic ? n : n - 1;
  std::vector<char> bytes(n * sdk::size_of(out.dtype));
  for (int64_t k = 0; 2 * k <= span; ++k) {
    const double value = n == 1 ? 1 : shape(static_cast<double>(k) / static_cast<double>(span));
    sdk::with_element_type<sdk::f16, sdk::bf16, float, double>(out.dtype, [&]<class T>(T) {
      const auto element = sdk::element_cast<T>(value);
      for (const int64_t index : {k, span - k}) {
        if (index < n) std::memcpy(&bytes[index * sizeof(T)], &element, sizeof(T));
      }
    });
  }
  return bytes;
}

// I0(x) / exp(x) for x >= 0, which does not overflow.
inline double scaled_bessel_i0(double x) {
  // From here on, the terms of the asymptotic series fall below the precision before they grow.
  const bool is_large = x > 25;
  double sum = 1;
  double term = 1;
  for (int k = 1; term > 0x1p-54 * sum; ++k) {
    term *= is_large ? (2 * k - 1) * (2 * k - 1) / (8 * k * x) : x * x / (4 * k * k);
    sum += term;
  }
  return is_large ? sum / std::sqrt(2 * std::numbers::pi) / std::sqrt(x) : sum * std::exp(-x);
}

inline std::vector<char> hann_window(const sdk::Arguments& arguments) {
  return symmetric_window(arguments.output(), arguments.integer("periodic"), [](double place) {
    const double sine = std::sin(std::numbers::pi * place);
    return sine * sine;
  });
}

inline std::vector<char> kaiser_window(const sdk::Arguments& arguments) {
  const double beta = std::abs(arguments.number("beta").real);
  const double peak = scaled_bessel_i0(beta);
  return symmetric_window(arguments.output(), arguments.integer("periodic"), [&](double place) {
    const double x = beta * (2 * std::sqrt(place * (1 - place)));
    return scaled_bessel_i0(x) / peak * std::exp(x - beta);
  });
}

}  // namespace oprack::signal
