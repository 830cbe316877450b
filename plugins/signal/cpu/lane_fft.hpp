// Transforms several lines at once, one in each lane of a SIMD register.
#pragma once

#include <optional>

#include "cpu/complex_fft.hpp"
#include "cpu/mover.hpp"
#include "cpu/packet.hpp"

namespace oprack::signal::cpu {

// Unlike FFTW, it fills its registers at odd lengths too, and takes lines that lie side by side.
template <class T>
class LaneFft : public ComplexFft<T> {
 public:
  using Complex = sdk::complex<T>;

  // A prime factor costs time in proportion to its size; past this, a chirp is faster.
  static constexpr int64_t largest_factor = 61;
  // Lines that lie side by side are taken this many at a time: two cache lines of them.
  static constexpr int64_t strip = 128 / sizeof(Complex);

  // Past this, a group of lines outgrows the second cache.
  static constexpr int64_t largest_size = 4096;

  // The length that its stages work on.
  static int64_t size_for(int64_t length) {
    return has_factors_up_to(largest_factor, length) ? length : Chirp<T>::padded_length(length);
  }

  LaneFft(const Lines& lines, const Team& team);

  uint64_t scratch_bytes() const override {
    return (groups_ + chirp_.has_value()) * pitch() * sizeof(Packet<T>);
  }
  void run(const Complex* from, Complex* to, char* scratch) const override {
    run_strided(from, {lines_.length}, to, {lines_.length}, lines_.count, 1, scratch);
  }
  // Addresses from which to prefetch as many bytes as the lines have, so that memory is busy during
  // the arithmetic; 0 for none.
  using Ahead = std::array<uintptr_t, 2>;
  // A row is a line. The arrays need no alignment, and may be the same.
  void run_strided(const Complex* from, Strides in, Complex* to, Strides out, int64_t count,
                   T scale, char* scratch, Ahead ahead = {}) const;

  // Joins `radix` transforms of the length `span` into one, in place.
  struct Stage {
    int radix;
    int64_t span;
    std::vector<Complex> twiddles;  // radix - 1 for each place in the span
    std::vector<Complex> roots;     // of an odd radix
    // Meanwhile it prefetches as many bytes as it works on, from the address `ahead`.
    void (*run)(const Stage& stage, Packet<T>* data, int64_t length, uintptr_t ahead);
  };

 private:
  // No power of two, so that groups share no cache set.
  int64_t pitch() const { return std::ssize(places_) + 4; }

  void add_stage(int radix);
  void load(const Complex* from, Strides in, int64_t count, Packet<T>* buffer) const;
  void transform(Packet<T>* data, size_t stage_count, Ahead ahead) const;
  void convolve_with_chirp(Packet<T>* data, Packet<T>* spare, Ahead ahead) const;
  void store(const Packet<T>* buffer, Complex* to, Strides out, int64_t count, T scale) const;

  Lines lines_;
  int64_t groups_;  // of lines, each as many as there are lanes, that the scratch memory holds
  std::vector<Stage> stages_;
  std::vector<int32_t> places_{0};  // where the first stage wants each sample
  std::vector<int32_t> input_places_;
  std::optional<Chirp<T>> chirp_;
};

}  // namespace oprack::signal::cpu
