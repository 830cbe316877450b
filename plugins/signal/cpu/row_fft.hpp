// Transforms contiguous lines one at a time, so that the work stays in the first cache.
#pragma once

#include "cpu/stages.hpp"

namespace oprack::signal::cpu {

// A line is a matrix whose rows are packets. The stages transform its columns. Its rows are then
// transposed a square tile at a time, multiplied by roots and transformed in registers.
template <class T>
class RowFft : public StridedFft<T> {
 public:
  using Complex = sdk::complex<T>;

  static bool suits(int64_t length) {
    const int64_t size = staged_length<T>(length);
    return length >= shortest && size < long_line && size % lanes == 0;
  }

  RowFft(const Lines& lines, const Team& team);

  uint64_t scratch_bytes() const override {
    return (has_chirp() ? 2 : 1) * stages_.length() * sizeof(Packet<T>);
  }
  // The column strides must be 1.
  void run_strided(const Complex* from, Strides in, Complex* to, Strides out, int64_t count,
                   T scale, char* scratch, Ahead ahead) const override;

 private:
  static constexpr int lanes = Packet<T>::count;
  static constexpr int64_t shortest = 256;  // below this, a line in each lane fits the cache too

  bool has_chirp() const { return stages_.length() * lanes != this->lines().length; }

  template <class Body>
  void transform_rows(const Packet<T>* data, Prefetcher& prefetcher, Body body) const;
  void transform(const Complex* from, Complex* to, T scale, Packet<T>* data,
                 Prefetcher& prefetcher) const;
  void convolve_with_chirp(const Complex* from, Complex* to, T scale, Packet<T>* data,
                           Prefetcher& prefetcher) const;

  Stages<T> stages_;
  std::vector<int32_t> offsets_;     // in the line, of the packet for each place
  std::vector<Packet<T>> twiddles_;  // for each transposed tile, less its first packet
  // Of the chirp, if there is one, in the order in which they are used.
  std::vector<Packet<T>> factors_, response_;
};

}  // namespace oprack::signal::cpu
