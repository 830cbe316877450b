// Transforms an array of packets in place, each lane by itself.
#pragma once

#include <vector>

#include "cpu/complex_fft.hpp"
#include "cpu/mover.hpp"
#include "cpu/packet.hpp"

namespace oprack::signal::cpu {

// Addresses from which to prefetch as many bytes as the lines have; 0 for none.
struct Ahead {
  uintptr_t output = 0;
  uintptr_t input = 0;
};

// Keeps memory busy during the arithmetic, and evenly so, as a burst of prefetches would stall it.
class Prefetcher {
 public:
  // It covers `bytes` from each address in the time of work on `packets`.
  Prefetcher(Ahead ahead, int64_t bytes, int64_t packets)
      : next_(ahead.output != 0 ? ahead.output : ahead.input),
        due_(next_),
        gap_(ahead.input != 0 ? ahead.input - next_ : 0),
        pace_(next_ != 0 && packets > 0 ? sdk::ceil_div(bytes, packets) : 0) {}

  [[gnu::always_inline]] void advance(int packets) {
    for (due_ += packets * pace_; next_ < due_; next_ += cache_line) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);
      __builtin_prefetch(reinterpret_cast<const void*>(next_ + gap_), 0, 2);
    }
  }

 private:
  static constexpr uintptr_t cache_line = 64;

  uintptr_t next_, due_;
  uintptr_t gap_;   // from the first address to the second
  uintptr_t pace_;  // bytes for each packet
};

// Decimation in time: the samples go in out of order, and the results come out in order.
template <class T>
class Stages {
 public:
  using Complex = sdk::complex<T>;

  // A prime factor costs time in proportion to its size; past this, a chirp is faster.
  static constexpr int64_t largest_factor = 61;

  // Where the first stage finds the packet for each place, if they are not in their places yet.
  struct Source {
    const Complex* samples = nullptr;
    const int32_t* offsets = nullptr;
  };

  // Joins `radix` transforms of the length `span` into one, in place.
  struct Stage {
    int radix;
    int64_t span;
    std::vector<Complex> twiddles;  // radix - 1 for each place in the span
    std::vector<Complex> roots;     // of an odd radix
    void (*run)(const Stage& stage, Packet<T>* data, int64_t length, Source source,
                Prefetcher& prefetcher);
  };

  explicit Stages(int64_t length);

  int64_t length() const { return std::ssize(places_); }
  int64_t count() const { return std::ssize(stages_); }
  // Where the first stage wants each sample.
  const int32_t* places() const { return places_.data(); }
  // An inverse transform is the forward one of the samples in reverse.
  static int64_t reversed(int64_t sample, int64_t length) { return (length - sample) % length; }

  void run(Packet<T>* data, Prefetcher& prefetcher, Source source = {}) const {
    if (!stages_.empty()) run_first(stages_.size(), data, source, prefetcher);
  }

 private:
  void add_stage(int radix);
  void run_first(size_t count, Packet<T>* data, Source source, Prefetcher& prefetcher) const;

  std::vector<Stage> stages_;
  std::vector<int32_t> places_{0};
};

// The length that stages work on for a line: its own, or that of its convolution with a chirp.
template <class T>
int64_t staged_length(int64_t length) {
  return has_factors_up_to(Stages<T>::largest_factor, length) ? length
                                                              : Chirp<T>::padded_length(length);
}

// A transform that works on lines where they lie, and scales them.
template <class T>
class StridedFft : public ComplexFft<T> {
 public:
  using Complex = sdk::complex<T>;

  explicit StridedFft(const Lines& lines) : lines_(lines) {}

  void run(const Complex* from, Complex* to, char* scratch) const override {
    run_strided(from, {lines_.length}, to, {lines_.length}, lines_.count, 1, scratch, {});
  }
  // A row is a line. The arrays need no alignment, and may be the same.
  virtual void run_strided(const Complex* from, Strides in, Complex* to, Strides out, int64_t count,
                           T scale, char* scratch, Ahead ahead) const = 0;

 protected:
  const Lines& lines() const { return lines_; }

 private:
  Lines lines_;
};

}  // namespace oprack::signal::cpu
