// Gives a line to FFTW whole, splits it in two dimensions, or turns it into a convolution.
#include "cpu/complex_fft.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "common/steps.hpp"
#include "cpu/fftw.hpp"
#include "cpu/mover.hpp"
#include "cpu/packet.hpp"

namespace oprack::signal::cpu {

Roots::Roots(int64_t n, bool inverse) : fine_bits_(std::bit_width<uint64_t>(n) / 2) {
  const long double step = (inverse ? 2 : -2) * std::numbers::pi_v<long double> / n;
  for (int64_t power = 0; power < n; power += int64_t{1} << fine_bits_) {
    const long double angle = step * power;
    coarse_.push_back({static_cast<double>(std::cos(angle)), static_cast<double>(std::sin(angle))});
  }
  for (int64_t power = 0; power < int64_t{1} << fine_bits_; ++power) {
    const long double angle = step * power;
    fine_.push_back(
        {static_cast<double>(std::cos(angle) - 1), static_cast<double>(std::sin(angle))});
  }
}

namespace {

template <class T>
using Complex = sdk::complex<T>;

template <class T>
void multiply(const Complex<T>* a, const Complex<T>* b, Complex<T>* to, int64_t begin,
              int64_t end) {
  for_each_packet<T>(
      begin, end, [=]<class P>(P, int64_t i) { (P::load(a + i) * P::load(b + i)).store(to + i); });
}

template <class T>
class WholeFft : public ComplexFft<T> {
 public:
  explicit WholeFft(const Lines& lines)
      : plan_(sdk::is_same<T, double>, lines.length, lines.count, lines.inverse) {}

  void run(const Complex<T>* from, Complex<T>* to, char* /*scratch*/) const override {
    plan_.run(from, to);
  }

 private:
  FftwPlan plan_;
};

// The four-step method. The line is a matrix, whose columns are transformed, multiplied by roots
// and stored as the rows of the result; the columns of that are then transformed in place.
template <class T>
class SplitFft : public ComplexFft<T> {
 public:
  SplitFft(const Lines& lines, const Team& team)
      : team_(team),
        count_(lines.count),
        height_(divisor_near_root(lines.length)),
        width_(lines.length / height_),
        pitch_(sdk::round_up(width_, strip) + strip / 2),
        first_(sdk::is_same<T, double>, height_, 1, lines.inverse),
        second_(sdk::is_same<T, double>, width_, 1, lines.inverse),
        mover_(sdk::dtype_of<Complex<T>>, sdk::dtype_of<Complex<T>>) {
    const Roots roots(lines.length, lines.inverse);
    const auto add_roots = [&](std::vector<Complex<T>>& table, int64_t column) {
      for (int64_t k = 0; k < height_; ++k) table.push_back(roots.at<T>(column * k));
    };
    for (int64_t column = 0; column < strip; ++column) add_roots(column_roots_, column);
    for (int64_t column = 0; column < width_; column += strip) add_roots(strip_roots_, column);
  }

  uint64_t scratch_bytes() const override { return team_.size() * worker_bytes(); }

  void run(const Complex<T>* from, Complex<T>* to, char* scratch) const override {
    for (int64_t line = 0; line < count_; ++line) {
      const int64_t offset = line * height_ * width_;
      for_each_strip(width_, scratch, [&](int64_t column, int64_t count, Complex<T>* buffer) {
        first_pass(from + offset, to + offset, column, count, buffer);
      });
      for_each_strip(height_, scratch, [&](int64_t column, int64_t count, Complex<T>* buffer) {
        second_pass(to + offset + column, count, buffer);
      });
    }
  }

 private:
  static constexpr int64_t strip = 128 / sizeof(Complex<T>);  // columns: two cache lines

  static int64_t divisor_near_root(int64_t length) {
    auto divisor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    while (length % divisor != 0) --divisor;
    return divisor;
  }

  // Line i of a strip is gathered to row i + 1 of the buffer, and transformed to row i.
  uint64_t worker_bytes() const { return (strip + 1) * pitch_ * sizeof(Complex<T>); }

  template <class Body>
  void for_each_strip(int64_t columns, char* scratch, Body body) const {
    team_.share(sdk::ceil_div(columns, strip), [&](int64_t begin, int64_t end, int worker) {
      for (int64_t column = begin * strip; column < end * strip; column += strip) {
        body(column, std::min(strip, columns - column),
             complex_array<T>(scratch, worker * worker_bytes()));
      }
    });
  }

  void first_pass(const Complex<T>* from, Complex<T>* to, int64_t column, int64_t count,
                  Complex<T>* buffer) const {
    mover_.move(from + column, {1, width_}, buffer + pitch_, {pitch_}, count, height_);
    const Complex<T>* far = &strip_roots_[column / strip * height_];
    for (int64_t i = 0; i < count; ++i) {
      first_.run(buffer + (i + 1) * pitch_, buffer);
      const Complex<T>* near = &column_roots_[i * height_];
      Complex<T>* row = to + (column + i) * height_;
      for_each_packet<T>(0, height_, [=]<class P>(P, int64_t k) {
        (P::load(buffer + k) * (P::load(near + k) * P::load(far + k))).store(row + k);
      });
    }
  }

  void second_pass(Complex<T>* columns, int64_t count, Complex<T>* buffer) const {
    mover_.move(columns, {1, height_}, buffer + pitch_, {pitch_}, count, width_);
    for (int64_t i = 0; i < count; ++i) second_.run(buffer + (i + 1) * pitch_, buffer + i * pitch_);
    mover_.move(buffer, {pitch_}, columns, {1, height_}, count, width_);
  }

  Team team_;
  int64_t count_, height_, width_;
  int64_t pitch_;  // of the buffer's rows; no power of two, so that they share no cache set
  FftwPlan first_, second_;
  Mover mover_;
  // The root for an element is that of its strip times that of its column within the strip.
  std::vector<Complex<T>> strip_roots_, column_roots_;
};

// Bluestein's method: a transform of any length is a convolution with a chirp.
template <class T>
class ChirpFft : public ComplexFft<T> {
 public:
  ChirpFft(const Lines& lines, const Team& team)
      : team_(team),
        length_(lines.length),
        count_(lines.count),
        padded_(quick_length(2 * length_ - 1)),
        forward_(ComplexFft<T>::plan({padded_, count_, false}, team)),
        backward_(ComplexFft<T>::plan({padded_, count_, true}, team)),
        signal_(scratch_.add(count_ * padded_ * sizeof(Complex<T>))),
        spectrum_(scratch_.add(count_ * padded_ * sizeof(Complex<T>))),
        inner_(scratch_.add(forward_->scratch_bytes())),
        chirp_(length_),
        response_(padded_) {
    const Roots roots(2 * length_, lines.inverse);
    std::vector<char> memory(scratch_.bytes());
    Complex<T>* filter = complex_array<T>(memory.data(), signal_);
    for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k++ + 1) % (2 * length_)) {
      chirp_[k] = roots.at<T>(square);
      filter[k] = filter[(padded_ - k) % padded_] = {chirp_[k].re, -chirp_[k].im};
    }
    Complex<T>* response = complex_array<T>(memory.data(), spectrum_);
    forward_->run(filter, response, memory.data() + inner_);
    const auto points = static_cast<T>(padded_);
    for (int64_t k = 0; k < padded_; ++k) {
      response_[k] = {response[k].re / points, response[k].im / points};
    }
  }

  uint64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Complex<T>* from, Complex<T>* to, char* scratch) const override {
    Complex<T>* signal = complex_array<T>(scratch, signal_);
    Complex<T>* spectrum = complex_array<T>(scratch, spectrum_);
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = signal + line * padded_;
      const int64_t middle = std::clamp(length_, begin, end);
      multiply(from + line * length_, chirp_.data(), row, begin, middle);
      std::fill(row + middle, row + end, Complex<T>{});
    });
    forward_->run(signal, spectrum, scratch + inner_);
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = spectrum + line * padded_;
      multiply(row, response_.data(), row, begin, end);
    });
    backward_->run(spectrum, signal, scratch + inner_);
    for_each_stretch(length_, [&](int64_t line, int64_t begin, int64_t end) {
      multiply(signal + line * padded_, chirp_.data(), to + line * length_, begin, end);
    });
  }

 private:
  template <class Body>
  void for_each_stretch(int64_t length, Body body) const {
    team_.share(length, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = 0; line < count_; ++line) body(line, begin, end);
    });
  }

  Team team_;
  int64_t length_, count_, padded_;
  std::unique_ptr<ComplexFft<T>> forward_, backward_;
  WorkspaceLayout scratch_;
  uint64_t signal_, spectrum_, inner_;
  std::vector<Complex<T>> chirp_, response_;
};

bool has_only_small_factors(int64_t length) {
  for (int64_t factor = 2; factor <= FftwPlan::largest_factor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

}  // namespace

template <class T>
std::unique_ptr<ComplexFft<T>> ComplexFft<T>::plan(const Lines& lines, const Team& team) {
  if (!has_only_small_factors(lines.length)) return std::make_unique<ChirpFft<T>>(lines, team);
  if (lines.length >= long_line) return std::make_unique<SplitFft<T>>(lines, team);
  return std::make_unique<WholeFft<T>>(lines);
}

template class ComplexFft<float>;
template class ComplexFft<double>;

}  // namespace oprack::signal::cpu
