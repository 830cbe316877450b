// Unscaled complex transforms of any length.
#pragma once

#include <memory>
#include <vector>

#include "common/steps.hpp"
#include "cpu/team.hpp"

namespace oprack::signal::cpu {

// The powers of exp(-2 pi i / n), or of its inverse, each as a product from two short tables.
class Roots {
 public:
  Roots(int64_t n, bool inverse);

  // `power` is from 0 to n - 1.
  template <class T>
  sdk::complex<T> at(int64_t power) const {
    const sdk::c128 a = coarse_[power >> fine_bits_];
    const sdk::c128 b = fine_[power & (fine_.size() - 1)];
    // The fine root less 1 is small, so its product adds next to no error.
    return {static_cast<T>(a.re + (a.re * b.re - a.im * b.im)),
            static_cast<T>(a.im + (a.re * b.im + a.im * b.re))};
  }

 private:
  int fine_bits_;
  std::vector<sdk::c128> coarse_;
  std::vector<sdk::c128> fine_;
};

struct Lines {
  int64_t length;
  int64_t count;  // they follow each other with no gaps
  bool inverse;
};

template <class T>
class ComplexFft {
 public:
  using Complex = sdk::complex<T>;

  // Long lines are each shared among the team.
  static std::unique_ptr<ComplexFft> plan(const Lines& lines, const Team& team);

  virtual ~ComplexFft() = default;
  virtual uint64_t scratch_bytes() const { return 0; }
  // The arrays differ, and are aligned as FftwPlan demands.
  virtual void run(const Complex* from, Complex* to, char* scratch) const = 0;
};

// Bluestein's method: a transform of any length is a product with a chirp, a circular
// convolution of a quick length, and another product with the chirp.
template <class T>
struct Chirp {
  Chirp(int64_t length, bool inverse, const Team& team);

  static int64_t padded_length(int64_t length) { return quick_length(2 * length - 1); }

  std::vector<sdk::complex<T>> factors;
  std::vector<sdk::complex<T>> response;  // of the convolution, scaled for the way back
};

constexpr bool has_factors_up_to(int64_t limit, int64_t length) {
  for (int64_t factor = 2; factor <= limit; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// From this length on, threads can share a line.
inline constexpr int64_t long_line = 1 << 15;

template <class T>
sdk::complex<T>* complex_array(char* scratch, uint64_t offset) {
  return reinterpret_cast<sdk::complex<T>*>(scratch + offset);
}

}  // namespace oprack::signal::cpu
