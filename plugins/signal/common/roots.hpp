// Roots of unity and chirps, computed on the host while planning.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "oprack/sdk/element.hpp"

namespace oprack::signal {

// The nth roots of unity. Each is the product of entries from two tables of about sqrt(n) entries.
class Roots {
 public:
  Roots(int64_t n, bool inverse) : fine_bits_(static_cast<int>(std::bit_width<uint64_t>(n)) / 2) {
    const long double step = (inverse ? 2 : -2) * std::numbers::pi_v<long double> / n;
    for (int64_t power = 0; power < n; power += int64_t{1} << fine_bits_) {
      const long double angle = step * power;
      coarse_.push_back(
          {static_cast<double>(std::cos(angle)), static_cast<double>(std::sin(angle))});
    }
    for (int64_t power = 0; power < int64_t{1} << fine_bits_; ++power) {
      const long double angle = step * power;
      fine_.push_back(
          {static_cast<double>(std::cos(angle) - 1), static_cast<double>(std::sin(angle))});
    }
  }

  // `power` is from 0 to n - 1.
  template <class T>
  sdk::complex<T> at(int64_t power) const {
    const sdk::c128 a = coarse_[power >> fine_bits_];
    const sdk::c128 b = fine_[power & (fine_.size() - 1)];
    // `fine_` holds each root minus 1. That is small, so the product adds almost no error.
    return {static_cast<T>(a.re + (a.re * b.re - a.im * b.im)),
            static_cast<T>(a.im + (a.re * b.im + a.im * b.re))};
  }

 private:
  int fine_bits_;
  std::vector<sdk::c128> coarse_;
  std::vector<sdk::c128> fine_;
};

// Bluestein's algorithm turns a transform of any length into a product with a chirp, a circular
// convolution of a convenient length, and another product with the chirp. This is that chirp.
template <class T>
std::vector<sdk::complex<T>> chirp_of(int64_t length, bool inverse) {
  const Roots roots(2 * length, inverse);
  std::vector<sdk::complex<T>> chirp(length);
  for (int64_t k = 0, square = 0; k < length; ++k) {
    chirp[k] = roots.at<T>(square);
    square = (square + 2 * k + 1) % (2 * length);
  }
  return chirp;
}

// The filter of that convolution: the conjugate chirp, with its negative indices wrapped round. It
// is divided by the padded length, so that the convolution's FFTs need no scale.
template <class T>
std::vector<sdk::complex<T>> chirp_filter(const std::vector<sdk::complex<T>>& chirp,
                                          int64_t padded) {
  std::vector<sdk::complex<T>> filter(padded);
  const auto points = static_cast<T>(padded);
  for (int64_t k = 0; k < std::ssize(chirp); ++k) {
    filter[k] = filter[(padded - k) % padded] = {chirp[k].re / points, -chirp[k].im / points};
  }
  return filter;
}

}  // namespace oprack::signal
