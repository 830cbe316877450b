// Transforms several lines at once, one in each lane of a SIMD register.
#pragma once

#include <optional>

#include "cpu/stages.hpp"

namespace oprack::signal::cpu {

// Unlike FFTW, it fills its registers at odd lengths too, and takes lines that lie side by side.
template <class T>
class LaneFft : public StridedFft<T> {
 public:
  using Complex = sdk::complex<T>;

  // Lines that lie side by side are taken this many at a time: two cache lines of them.
  static constexpr int64_t strip = 128 / sizeof(Complex);

  // Past this, a group of lines outgrows the second cache.
  static constexpr int64_t largest_size = 4096;

  LaneFft(const Lines& lines, const Team& team);

  uint64_t scratch_bytes() const override {
    return (groups_ + chirp_.has_value()) * pitch() * sizeof(Packet<T>);
  }
  void run_strided(const Complex* from, Strides in, Complex* to, Strides out, int64_t count,
                   T scale, char* scratch, Ahead ahead) const override;

 private:
  // No power of two, so that groups share no cache set.
  int64_t pitch() const { return stages_.length() + 4; }

  void load(const Complex* from, Strides in, int64_t count, Packet<T>* buffer) const;
  void convolve_with_chirp(Packet<T>* data, Packet<T>* spare, Prefetcher& prefetcher) const;
  void store(const Packet<T>* buffer, Complex* to, Strides out, int64_t count, T scale) const;

  int64_t groups_;  // of lines, each as many as there are lanes, that the scratch memory holds
  Stages<T> stages_;
  std::vector<int32_t> input_places_;
  std::optional<Chirp<T>> chirp_;
};

}  // namespace oprack::signal::cpu
