// Decimation in time. An inverse transform is the forward one of the samples in reverse.
#include "cpu/lane_fft.hpp"

#include <bit>
#include <numbers>

#ifdef __FMA__
#include <immintrin.h>
#endif

namespace oprack::signal::cpu {
namespace {

template <class T>
using Stage = typename LaneFft<T>::Stage;

// Calls `body` with each index below `count`, as a constant.
template <int count, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
  [&]<int... i>(std::integer_sequence<int, i...>) { (body(std::integral_constant<int, i>()), ...); }
  (std::make_integer_sequence<int, count>());
}

template <class T>
[[gnu::always_inline]] inline Packet<T> rotated(Packet<T> x, sdk::complex<T> factor) {
#ifdef __FMA__
  // Compilers do not find this instruction by themselves.
  const auto real = factor.re - Vector<T>{};
  const auto crossed = x.swapped().parts * factor.im;
#ifdef __AVX512F__
  if constexpr (sdk::is_same<T, float>) return {_mm512_fmaddsub_ps(x.parts, real, crossed)};
  if constexpr (sdk::is_same<T, double>) return {_mm512_fmaddsub_pd(x.parts, real, crossed)};
#else
  if constexpr (sdk::is_same<T, float>) return {_mm256_fmaddsub_ps(x.parts, real, crossed)};
  if constexpr (sdk::is_same<T, double>) return {_mm256_fmaddsub_pd(x.parts, real, crossed)};
#endif
#else
  return x * factor.re - x.times_minus_i() * factor.im;
#endif
}

// The transform of x[0], x[step], ..., for a length of 2, 4, 8 or 16.
template <int radix, int step = 1, class T>
[[gnu::always_inline]] inline void even_butterfly(const Packet<T>* x, Packet<T>* y) {
  if constexpr (radix == 1) {
    y[0] = x[0];
  } else {
    Packet<T> even[radix / 2], odd[radix / 2];
    even_butterfly<radix / 2, 2 * step>(x, even);
    even_butterfly<radix / 2, 2 * step>(x + step, odd);
#pragma GCC unroll 8
    for (int k = 0; k < radix / 2; ++k) {
      constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
      constexpr auto cosine = static_cast<T>(0.92387953251128675613L);  // of a sixteenth of a turn
      constexpr auto sine = static_cast<T>(0.38268343236508977173L);
      const int sixteenths = 16 * k / radix;
      Packet<T> turned = odd[k];
      if (sixteenths % 4 == 1) turned = rotated(turned, {cosine, -sine});
      if (sixteenths % 4 == 2) turned = (turned + turned.times_minus_i()) * root_half;
      if (sixteenths % 4 == 3) turned = rotated(turned, {sine, -cosine});
      if (sixteenths >= 4) turned = turned.times_minus_i();
      y[k] = even[k] + turned;
      y[k + radix / 2] = even[k] - turned;
    }
  }
}

// Samples that mirror each other share a cosine and, but for its sign, a sine. It overwrites x.
template <class T>
[[gnu::always_inline]] inline void odd_butterfly(int radix, const sdk::complex<T>* roots,
                                                 Packet<T>* x, Packet<T>* y, int64_t span) {
  const int half = radix / 2;
  Packet<T> total = x[0];
#pragma GCC unroll 3
  for (int j = 1; j <= half; ++j) {
    const Packet<T> sum = x[j] + x[radix - j];
    x[radix - j] = (x[j] - x[radix - j]).times_minus_i();
    x[j] = sum;
    total = total + sum;
  }
  y[0] = total;
#pragma GCC unroll 3
  for (int k = 1; k <= half; ++k, roots += half) {
    Packet<T> cosines = x[0] + x[1] * roots[0].re;
    Packet<T> sines = x[radix - 1] * roots[0].im;
#pragma GCC unroll 2
    for (int j = 2; j <= half; ++j) {
      cosines = cosines + x[j] * roots[j - 1].re;
      sines = sines + x[radix - j] * roots[j - 1].im;
    }
    y[k * span] = cosines - sines;
    y[(radix - k) * span] = cosines + sines;
  }
}

// A `fixed` radix of 0 stands for any odd one. The first stage has no twiddles.
template <class T, int fixed, bool is_first>
void run_stage(const Stage<T>& stage, Packet<T>* data, int64_t length, uintptr_t ahead) {
  constexpr int most = fixed > 0 ? fixed : LaneFft<T>::largest_factor;
  const int radix = fixed > 0 ? fixed : stage.radix;
  const int64_t span = is_first ? 1 : stage.span;
  const sdk::complex<T>* roots = stage.roots.data();
  for (Packet<T>* block = data; block < data + length; block += radix * span) {
    const sdk::complex<T>* twiddles = stage.twiddles.data();
    for (Packet<T>* at = block; at < block + span; ++at) {
      if (ahead != 0) {
#pragma GCC unroll 16
        for (size_t byte = 0; byte < radix * sizeof(Packet<T>); byte += 64) {
          __builtin_prefetch(reinterpret_cast<const void*>(ahead + byte), 0, 2);
        }
        ahead += radix * sizeof(Packet<T>);
      }
      Packet<T> x[most];
      x[0] = at[0];
      const auto take = [&](int j) {
        x[j] = is_first ? at[j] : rotated(at[j * span], *twiddles++);
      };
      if constexpr (fixed > 0) {
        unrolled<fixed - 1>([&](int j) { take(j + 1); });
      } else {
        for (int j = 1; j < radix; ++j) take(j);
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
}

template <class T, bool is_first>
auto stage_function(int radix) {
  if constexpr (is_first) {
    if (radix == 16) return run_stage<T, 16, true>;
  }
  if (radix == 2) return run_stage<T, 2, is_first>;
  if (radix == 3) return run_stage<T, 3, is_first>;
  if (radix == 4) return run_stage<T, 4, is_first>;
  if (radix == 5) return run_stage<T, 5, is_first>;
  if (radix == 7) return run_stage<T, 7, is_first>;
  return radix == 8 ? run_stage<T, 8, is_first> : run_stage<T, 0, is_first>;
}

void advance(std::array<uintptr_t, 2>& addresses, size_t bytes) {
  for (uintptr_t& address : addresses) address += address != 0 ? bytes : 0;
}

}  // namespace

template <class T>
LaneFft<T>::LaneFft(const Lines& lines, const Team& team)
    : lines_(lines), groups_(sdk::ceil_div(std::min(lines.count, strip), Packet<T>::count)) {
  const int64_t size = size_for(lines.length);
  int twos = std::countr_zero<uint64_t>(size);
  int64_t rest = size >> twos;
  // Only the first stage has its samples side by side, and so can take 16 without evicting them.
  if (twos >= 4 && twos % 3 == 1) {
    add_stage(16);
    twos -= 4;
  }
  for (int radix = largest_factor; radix > 2; radix -= 2) {
    const bool is_prime = radix < 9 || (radix % 3 != 0 && radix % 5 != 0 && radix % 7 != 0);
    for (; is_prime && rest % radix == 0; rest /= radix) add_stage(radix);
  }
  for (; twos > 0; twos -= 3) add_stage(1 << std::min(twos, 3));
  for (int64_t j = 0; j < lines.length; ++j) {
    input_places_.push_back(places_[lines.inverse && j > 0 ? lines.length - j : j]);
  }
  if (size != lines.length) chirp_.emplace(lines.length, false, team);
}

template <class T>
void LaneFft<T>::add_stage(int radix) {
  const int64_t span = std::ssize(places_);
  Stage stage{radix,
              span,
              {},
              {},
              span == 1 ? stage_function<T, true>(radix) : stage_function<T, false>(radix)};
  const Roots roots(radix * span, false);
  std::vector<int32_t> places;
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

template <class T>
void LaneFft<T>::run_strided(const Complex* from, Strides in, Complex* to, Strides out,
                             int64_t count, T scale, char* scratch, Ahead ahead) const {
  auto* buffer = reinterpret_cast<Packet<T>*>(scratch);
  const int64_t step = (in.column == 1 && out.column == 1 ? 1 : groups_) * Packet<T>::count;
  for (int64_t line = 0; line < count; line += step) {
    const int64_t taken = std::min(step, count - line);
    load(from + line * in.row, in, taken, buffer);
    for (int64_t done = 0; done < taken; done += Packet<T>::count) {
      Packet<T>* data = buffer + done / Packet<T>::count * pitch();

      if (chirp_) {
        convolve_with_chirp(data, buffer + groups_ * pitch(), ahead);
      } else {
        transform(data, stages_.size(), ahead);
      }
      advance(ahead, lines_.length * sizeof(Packet<T>));
    }
    store(buffer, to + line * out.row, out, taken, scale);
  }
}

// Finishes each part that fits the first cache before it starts the next.
template <class T>
void LaneFft<T>::transform(Packet<T>* data, size_t stage_count, Ahead ahead) const {
  if (stage_count == 0) return;
  constexpr int64_t cached_packets = (16 << 10) / sizeof(Packet<T>);
  const Stage& last = stages_[stage_count - 1];
  const int64_t length = last.radix * last.span;
  const auto run_stage_at = [&](size_t i) {
    stages_[i].run(stages_[i], data, length, i < ahead.size() ? ahead[i] : 0);
  };
  if (length <= cached_packets) {
    for (size_t i = 0; i + 1 < stage_count; ++i) run_stage_at(i);
  } else {
    Ahead moving = ahead;
    for (int j = 0; j < last.radix; ++j) {
      transform(data + j * last.span, stage_count - 1, moving);
      advance(moving, last.span * sizeof(Packet<T>));
    }
  }
  run_stage_at(stage_count - 1);
}

template <class T>
void LaneFft<T>::convolve_with_chirp(Packet<T>* data, Packet<T>* spare, Ahead ahead) const {
  const int64_t length = lines_.length;
  const int64_t size = std::ssize(places_);
  const int32_t* places = places_.data();
  const Complex* factors = chirp_->factors.data();
  const Complex* response = chirp_->response.data();
  for (int64_t j = 0; j < length; ++j) data[places[j]] = rotated(data[places[j]], factors[j]);
  for (int64_t j = length; j < size; ++j) data[places[j]] = Packet<T>{};
  transform(data, stages_.size(), {});
  spare[0] = rotated(data[0], response[0]);
  for (int64_t k = 1; k < size; ++k) spare[places[size - k]] = rotated(data[k], response[k]);
  transform(spare, stages_.size(), ahead);
  for (int64_t k = 0; k < length; ++k) data[k] = rotated(spare[k], factors[k]);
}

template <class T>
void LaneFft<T>::load(const Complex* from, Strides in, int64_t count, Packet<T>* buffer) const {
  constexpr int lanes = Packet<T>::count;
  const int32_t* places = input_places_.data();
  const int64_t length = lines_.length;
  const int64_t gap = pitch();
  int64_t whole = count / lanes;
  if (in.row == 1) {
    for (int64_t j = 0; j < length; ++j) {
      for (int64_t group = 0; group < whole; ++group) {
        const Complex* at = from + j * in.column + group * lanes;
        __builtin_prefetch(at + 8 * in.column);
        buffer[group * gap + places[j]] = Packet<T>::load(at);
      }
    }
  } else if (in.column == 1 && length >= lanes) {
    for (int64_t group = 0; group < whole; ++group) {
      // The last tile may overlap the one before it.
      for (int64_t next = 0; next < length; next += lanes) {
        const int64_t j = std::min(next, length - lanes);
        Packet<T> tile[lanes];
        unrolled<lanes>(
            [&](int i) { tile[i] = Packet<T>::load(from + (group * lanes + i) * in.row + j); });
        Packet<T>::transpose(tile);
        unrolled<lanes>([&](int i) { buffer[group * gap + places[j + i]] = tile[i]; });
      }
    }
  } else {
    whole = 0;
  }
  for (int64_t line = whole * lanes; line < sdk::round_up(count, lanes); ++line) {
    for (int64_t j = 0; j < length; ++j) {
      const Complex x = line < count ? from[line * in.row + j * in.column] : Complex{};
      buffer[line / lanes * gap + places[j]].set(line % lanes, x);
    }
  }
}

template <class T>
void LaneFft<T>::store(const Packet<T>* buffer, Complex* to, Strides out, int64_t count,
                       T scale) const {
  constexpr int lanes = Packet<T>::count;
  const int64_t length = lines_.length;
  const int64_t gap = pitch();
  int64_t whole = count / lanes;
  if (out.row == 1) {
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t group = 0; group < whole; ++group) {
        Complex* at = to + k * out.column + group * lanes;
        __builtin_prefetch(at + 8 * out.column);
        (buffer[group * gap + k] * scale).store(at);
      }
    }
  } else if (out.column == 1 && length >= lanes) {
    for (int64_t group = 0; group < whole; ++group) {
      for (int64_t next = 0; next < length; next += lanes) {
        const int64_t k = std::min(next, length - lanes);
        Packet<T> tile[lanes];
        unrolled<lanes>([&](int i) { tile[i] = buffer[group * gap + k + i] * scale; });
        Packet<T>::transpose(tile);
        unrolled<lanes>([&](int i) { tile[i].store(to + (group * lanes + i) * out.row + k); });
      }
    }
  } else {
    whole = 0;
  }
  for (int64_t line = whole * lanes; line < count; ++line) {
    for (int64_t k = 0; k < length; ++k) {
      const Complex y = buffer[line / lanes * gap + k].get(line % lanes);
      to[line * out.row + k * out.column] = {y.re * scale, y.im * scale};
    }
  }
}

template class LaneFft<float>;
template class LaneFft<double>;

}  // namespace oprack::signal::cpu
