// Chooses the radices of a length, and runs a stage of butterflies for each.
#include "cpu/fft/stages.hpp"

#include <bit>

#include "cpu/fft/butterflies.hpp"

namespace oprack::signal::cpu {
namespace {

template <class T>
using Stage = typename Stages<T>::Stage;
template <class T>
using Source = typename Stages<T>::Source;

// If `fixed` is 0, the radix is any odd number, read at run time. The first stage has no twiddle
// factors.
template <class T, int fixed, bool is_first>
[[gnu::flatten]] void run_stage(const Stage<T>& stage, Packet<T>* data, int64_t length,
                                Source<T> source, Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;  // A local copy can stay in registers.
  constexpr int most = fixed > 0 ? fixed : Stages<T>::largest_factor;
  const int radix = fixed > 0 ? fixed : stage.radix;
  const int64_t span = is_first ? 1 : stage.span;
  const sdk::complex<T>* roots = stage.roots.data();
  for (Packet<T>* block = data; block < data + length; block += radix * span) {
    const sdk::complex<T>* twiddles = stage.twiddles.data();
    for (Packet<T>* at = block; at < block + span; ++at) {
      ahead.advance(radix);
      Packet<T> x[most];
      const auto take_each = [&](auto take) __attribute__((always_inline)) {
        if constexpr (fixed > 0) {
          unrolled<fixed>([&](int j) { x[j] = take(j); });
        } else {
          x[0] = take(0);
          for (int j = 1; j < radix; ++j) x[j] = take(j);
        }
      };
      if (is_first && source.samples != nullptr) {
        take_each([&](int) {
          return Packet<T>::load(source.samples + *source.offsets++) * source.scale;
        });
      } else {
        take_each([&](int j) {
          return is_first || j == 0 ? at[j * span] : rotated(at[j * span], *twiddles++);
        });
      }
      if constexpr (fixed > 0 && fixed % 2 == 0) {
        Packet<T> y[fixed];
        even_butterfly<fixed>(x, y);
        unrolled<fixed>([&](int k) { at[k * span] = y[k]; });
      } else {
        odd_butterfly(radix, roots, x, at, span);
      }
    }
  }
  prefetcher = ahead;
}

template <class T, bool is_first>
auto stage_function(int radix) {
  if (radix == 16) return run_stage<T, 16, is_first>;
  if (radix == 2) return run_stage<T, 2, is_first>;
  if (radix == 3) return run_stage<T, 3, is_first>;
  if (radix == 4) return run_stage<T, 4, is_first>;
  if (radix == 5) return run_stage<T, 5, is_first>;
  if (radix == 7) return run_stage<T, 7, is_first>;
  return radix == 8 ? run_stage<T, 8, is_first> : run_stage<T, 0, is_first>;
}

}  // namespace

template <class T>
Stages<T>::Stages(int64_t length) {
  int twos = std::countr_zero<uint64_t>(length);
  int64_t rest = length >> twos;
  // Radix 16 comes first. In later stages its 16 operands lie so far apart that they share a cache
  // set.
  const int sixteens = twos % 3;
  if (twos >= 4 * sixteens) {
    for (int i = 0; i < sixteens; ++i) add_stage(16);
    twos -= 4 * sixteens;
  }
  for (int radix = largest_factor; radix > 2; radix -= 2) {
    const bool is_prime = radix < 9 || (radix % 3 != 0 && radix % 5 != 0 && radix % 7 != 0);
    for (; is_prime && rest % radix == 0; rest /= radix) add_stage(radix);
  }
  for (; twos > 0; twos -= 3) add_stage(1 << std::min(twos, 3));
}

template <class T>
void Stages<T>::add_stage(int radix) {
  const int64_t span = std::ssize(places_);
  Stage stage{radix,
              span,
              {},
              {},
              span == 1 ? stage_function<T, true>(radix) : stage_function<T, false>(radix)};
  const Roots roots(radix * span, false);
  std::vector<int32_t> places;
  places.reserve(radix * span);
  stage.twiddles.reserve((radix - 1) * span);
  for (int64_t k = 0; k < span; ++k) {
    for (int j = 0; j < radix; ++j) {
      if (j > 0) stage.twiddles.emplace_back(roots.at<T>(j * k));
      places.push_back(static_cast<int32_t>(j * span + places_[k]));
    }
  }
  for (int k = 1; radix % 2 == 1 && k <= radix / 2; ++k) {
    for (int j = 1; j <= radix / 2; ++j) stage.roots.push_back(roots.at<T>(j * k % radix * span));
  }
  places_ = std::move(places);
  stages_.push_back(std::move(stage));
}

// Runs the first `count` stages depth first, so that each sub-transform that fits in L1 is finished
// there.
template <class T>
void Stages<T>::run_first(size_t count, Packet<T>* data, Source source,
                          Prefetcher& prefetcher) const {
  constexpr int64_t cached_packets = (16 << 10) / sizeof(Packet<T>);
  const Stage& last = stages_[count - 1];
  const int64_t length = last.radix * last.span;
  if (length <= cached_packets) {
    for (size_t i = 0; i + 1 < count; ++i)
      stages_[i].run(stages_[i], data, length, source, prefetcher);
  } else {
    for (int j = 0; j < last.radix; ++j) {
      run_first(count - 1, data + j * last.span, source, prefetcher);
      if (source.samples != nullptr) source.offsets += last.span;
    }
  }
  last.run(last, data, length, source, prefetcher);
}

template class Stages<float>;
template class Stages<double>;

}  // namespace oprack::signal::cpu
