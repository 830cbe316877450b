// Chooses how to transform lines: whole, split in two dimensions, or as a convolution.
#include "cpu/complex_fft.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "cpu/fftw.hpp"
#include "cpu/lane_fft.hpp"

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
        first_({height_, strip, lines.inverse}, team),
        second_({width_, strip, lines.inverse}, team) {
    const Roots roots(lines.length, lines.inverse);
    const auto add_roots = [&](std::vector<Complex<T>>& table, int64_t column) {
      for (int64_t k = 0; k < height_; ++k) table.push_back(roots.at<T>(column * k));
    };
    strip_roots_.reserve(sdk::ceil_div(width_, strip) * height_);
    for (int64_t i = 0; i < std::min(strip, width_); ++i) add_roots(column_roots_, i);
    for (int64_t column = 0; column < width_; column += strip) add_roots(strip_roots_, column);
  }

  uint64_t scratch_bytes() const override { return team_.size() * second_.scratch_bytes(); }

  void run(const Complex<T>* from, Complex<T>* to, char* scratch) const override {
    for (int64_t line = 0; line < count_;
         ++line, from += height_ * width_, to += height_ * width_) {
      for_each_strip(width_, scratch, [&](int64_t column, int64_t count, char* own) {
        Complex<T>* rows = to + column * height_;
        first_.run_strided(from + column, {1, width_}, rows, {height_}, count, 1, own,
                           {.output = reinterpret_cast<uintptr_t>(rows)});
        for (int64_t i = column; i < column + count; ++i) twiddle(to + i * height_, i);
      });
      for_each_strip(height_, scratch, [&](int64_t column, int64_t count, char* own) {
        second_.run_strided(to + column, {1, height_}, to + column, {1, height_}, count, 1, own,
                            {});
      });
    }
  }

 private:
  static constexpr int64_t strip = LaneFft<T>::strip;

  // At most the root.
  static int64_t divisor_near_root(int64_t length) {
    auto divisor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    while (length % divisor != 0) --divisor;
    return divisor;
  }

  template <class Body>
  void for_each_strip(int64_t columns, char* scratch, Body body) const {
    team_.share(sdk::ceil_div(columns, strip), [&](int64_t begin, int64_t end, int worker) {
      for (int64_t column = begin * strip; column < end * strip; column += strip) {
        body(column, std::min(strip, columns - column), scratch + worker * second_.scratch_bytes());
      }
    });
  }

  void twiddle(Complex<T>* row, int64_t column) const {
    const Complex<T>* far = &strip_roots_[column / strip * height_];
    const Complex<T>* near = &column_roots_[column % strip * height_];
    for_each_packet<T>(0, height_, [=]<class P>(P, int64_t k) {
      (P::load(row + k) * (P::load(near + k) * P::load(far + k))).store(row + k);
    });
  }

  Team team_;
  int64_t count_, height_, width_;
  LaneFft<T> first_, second_;
  // The root for an element is that of its strip times that of its column within the strip.
  std::vector<Complex<T>> strip_roots_, column_roots_;
};

// Bluestein's method, for lines that are too few or too long for LaneFft's.
template <class T>
class ChirpFft : public ComplexFft<T> {
 public:
  ChirpFft(const Lines& lines, const Team& team)
      : team_(team),
        length_(lines.length),
        count_(lines.count),
        padded_(Chirp<T>::padded_length(length_)),
        forward_(ComplexFft<T>::plan({padded_, count_, false}, team)),
        backward_(ComplexFft<T>::plan({padded_, count_, true}, team)),
        signal_(scratch_.add(count_ * padded_ * sizeof(Complex<T>))),
        spectrum_(scratch_.add(count_ * padded_ * sizeof(Complex<T>))),
        inner_(scratch_.add(std::max(forward_->scratch_bytes(), backward_->scratch_bytes()))),
        chirp_(length_, lines.inverse, team) {}

  uint64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Complex<T>* from, Complex<T>* to, char* scratch) const override {
    Complex<T>* signal = complex_array<T>(scratch, signal_);
    Complex<T>* spectrum = complex_array<T>(scratch, spectrum_);
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = signal + line * padded_;
      const int64_t middle = std::clamp(length_, begin, end);
      multiply(from + line * length_, chirp_.factors.data(), row, begin, middle);
      std::fill(row + middle, row + end, Complex<T>{});
    });
    forward_->run(signal, spectrum, scratch + inner_);
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = spectrum + line * padded_;
      multiply(row, chirp_.response.data(), row, begin, end);
    });
    backward_->run(spectrum, signal, scratch + inner_);
    for_each_stretch(length_, [&](int64_t line, int64_t begin, int64_t end) {
      multiply(signal + line * padded_, chirp_.factors.data(), to + line * length_, begin, end);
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
  Chirp<T> chirp_;
};

// Null if the user has turned FFTW off, or it cannot be used.
template <class T>
std::unique_ptr<ComplexFft<T>> plan_with_fftw(const Lines& lines, const sdk::Host& host) {
  if (sdk::contains(std::array{"0", "false"}, sdk::or_empty(host.setting("signal.fftw"))))
    return nullptr;
  try {
    return std::make_unique<WholeFft<T>>(lines);
  } catch (const sdk::Error& error) {
    host.log(OPRACK_LOG_INFO, "signal does without FFTW: ", error.what());
    return nullptr;
  }
}

}  // namespace

template <class T>
Chirp<T>::Chirp(int64_t length, bool inverse, const Team& team)
    : factors(length), response(padded_length(length)) {
  const int64_t padded = std::ssize(response);
  const Roots roots(2 * length, inverse);
  std::vector<Complex<T>> filter(padded);
  for (int64_t k = 0, square = 0; k < length; ++k) {
    factors[k] = roots.at<T>(square);
    filter[k] = filter[(padded - k) % padded] = {factors[k].re, -factors[k].im};
    square = (square + 2 * k + 1) % (2 * length);
  }
  const auto fft = ComplexFft<T>::plan({padded, 1, false}, team);
  std::vector<Packet<T>> scratch(fft->scratch_bytes() / sizeof(Packet<T>));
  fft->run(filter.data(), response.data(), reinterpret_cast<char*>(scratch.data()));
  const auto points = static_cast<T>(padded);
  for (Complex<T>& value : response) value = {value.re / points, value.im / points};
}

template <class T>
std::unique_ptr<ComplexFft<T>> ComplexFft<T>::plan(const Lines& lines, const Team& team) {
  const int64_t size = staged_length<T>(lines.length);
  const bool is_short = size <= LaneFft<T>::largest_size;
  if (is_short && lines.count >= Packet<T>::count) return std::make_unique<LaneFft<T>>(lines, team);
  if (size != lines.length) return std::make_unique<ChirpFft<T>>(lines, team);
  // A line of this length splits into enough pieces to fill the lanes.
  const bool splits = size >= 256;
  // At odd lengths FFTW does without SIMD.
  if (is_short && (size % 2 == 0 || !splits) && has_factors_up_to(FftwPlan::largest_factor, size)) {
    if (auto whole = plan_with_fftw<T>(lines, team.host())) return whole;
  }
  if (splits) return std::make_unique<SplitFft<T>>(lines, team);
  return std::make_unique<LaneFft<T>>(lines, team);
}

template struct Chirp<float>;
template struct Chirp<double>;
template class ComplexFft<float>;
template class ComplexFft<double>;

}  // namespace oprack::signal::cpu
