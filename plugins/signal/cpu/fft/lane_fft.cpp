// Transposes lines into the SIMD lanes, runs the stages on them, and transposes them back.
#include "cpu/fft/lane_fft.hpp"

#include "cpu/fft/butterflies.hpp"

namespace oprack::signal::cpu {

template <class T>
LaneFft<T>::LaneFft(const Lines& lines, const sdk::Team& team)
    : length_(lines.length),
      groups_(sdk::ceil_div(std::min(lines.count, strip), Packet<T>::count)),
      stages_(staged_length<T>(lines.length)) {
  for (int64_t j = 0; j < lines.length; ++j) {
    input_places_.push_back(
        stages_.places()[lines.inverse ? Stages<T>::reversed(j, lines.length) : j]);
  }
  if (stages_.length() != lines.length) chirp_.emplace(lines.length, false, team);
}

template <class T>
void LaneFft<T>::run(const Block<T>& block, char* scratch) const {
  const auto [from, in, to, out, count, scales, ahead] = block;
  auto* buffer = reinterpret_cast<Packet<T>*>(scratch);
  const int64_t work = stages_.length() * stages_.count() * (chirp_ ? 2 : 1);
  Prefetcher prefetcher(ahead, length_ * sizeof(Packet<T>), work);
  const int64_t step = (in.column == 1 && out.column == 1 ? 1 : groups_) * Packet<T>::count;
  for (int64_t line = 0; line < count; line += step) {
    const int64_t taken = std::min(step, count - line);
    load(from + line * in.row, in, taken, scales.before, buffer);
    for (int64_t done = 0; done < taken; done += Packet<T>::count) {
      Packet<T>* data = buffer + done / Packet<T>::count * pitch();
      if (chirp_) {
        convolve_with_chirp(data, buffer + groups_ * pitch(), prefetcher);
      } else {
        stages_.run(data, prefetcher);
      }
    }
    store(buffer, to + line * out.row, out, taken, scales.after);
  }
}

template <class T>
void LaneFft<T>::convolve_with_chirp(Packet<T>* data, Packet<T>* spare,
                                     Prefetcher& prefetcher) const {
  const int64_t length = length_;
  const int64_t size = stages_.length();
  const int32_t* places = stages_.places();
  const Complex* factors = chirp_->factors.data();
  const Complex* response = chirp_->response.data();
  for (int64_t j = 0; j < length; ++j) data[places[j]] = rotated(data[places[j]], factors[j]);
  for (int64_t j = length; j < size; ++j) data[places[j]] = Packet<T>{};
  stages_.run(data, prefetcher);
  spare[0] = rotated(data[0], response[0]);
  for (int64_t k = 1; k < size; ++k) spare[places[size - k]] = rotated(data[k], response[k]);
  stages_.run(spare, prefetcher);
  for (int64_t k = 0; k < length; ++k) data[k] = rotated(spare[k], factors[k]);
}

template <class T>
void LaneFft<T>::load(const Complex* from, Strides in, int64_t count, T scale,
                      Packet<T>* buffer) const {
  constexpr int lanes = Packet<T>::count;
  const int32_t* places = input_places_.data();
  const int64_t length = length_;
  const int64_t gap = pitch();
  int64_t whole = count / lanes;
  if (in.row == 1) {
    for (int64_t j = 0; j < length; ++j) {
      for (int64_t group = 0; group < whole; ++group) {
        const Complex* at = from + j * in.column + group * lanes;
        __builtin_prefetch(at + 8 * in.column);
        buffer[group * gap + places[j]] = Packet<T>::load(at) * scale;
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
        unrolled<lanes>([&](int i) { buffer[group * gap + places[j + i]] = tile[i] * scale; });
      }
    }
  } else {
    whole = 0;
  }
  for (int64_t line = whole * lanes; line < count; ++line) {
    Packet<T>* group = buffer + line / lanes * gap;
    if (line % lanes == 0 && line + lanes > count)
      std::fill_n(group, stages_.length(), Packet<T>{});
    for (int64_t j = 0; j < length; ++j) {
      const Complex x = from[line * in.row + j * in.column];
      group[places[j]].set(line % lanes, {x.re * scale, x.im * scale});
    }
  }
}

template <class T>
void LaneFft<T>::store(const Packet<T>* buffer, Complex* to, Strides out, int64_t count,
                       T scale) const {
  constexpr int lanes = Packet<T>::count;
  const int64_t length = length_;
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
