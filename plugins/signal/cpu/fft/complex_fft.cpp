// The FFTs for long lines (the four-step algorithm and Bluestein's), and the choice of an
// algorithm.
#include "cpu/fft/complex_fft.hpp"

#include <cmath>

#include "cpu/fft/lane_fft.hpp"
#include "cpu/fft/row_fft.hpp"

namespace oprack::signal::cpu {

namespace {

template <class T>
using Complex = sdk::complex<T>;

template <class T>
std::unique_ptr<ComplexFft<T>> plan_contiguous(const Lines& lines, const sdk::Team& team) {
  if (RowFft<T>::suits(lines.length, lines.count)) return std::make_unique<RowFft<T>>(lines, team);
  return ComplexFft<T>::plan(lines, team);
}

// Sets to[i] = (a[i] * scale) * b[i].
template <class T>
void multiply(const Complex<T>* a, T scale, const Complex<T>* b, Complex<T>* to, int64_t begin,
              int64_t end) {
  for_each_packet<T>(begin, end, [=]<class P>(P, int64_t i) {
    (P::load(a + i) * scale * P::load(b + i)).store(to + i);
  });
}

// The four-step algorithm, which views a line as a matrix. It transforms the columns, multiplies
// them by twiddle factors and stores them as the rows of the output. It then transforms the columns
// of the output in place.
template <class T>
class SplitFft : public ComplexFft<T> {
 public:
  SplitFft(const Lines& lines, const sdk::Team& team)
      : team_(team),
        height_(divisor_near_root(lines.length)),
        width_(lines.length / height_),
        first_({height_, strip, lines.inverse}, team),
        second_({width_, strip, lines.inverse}, team) {
    const Roots roots(lines.length, lines.inverse);
    const auto add_roots = [&](std::vector<Complex<T>>& table, int64_t column) {
      for (int64_t k = 0; k < height_; ++k) table.push_back(roots.at<T>(column * k));
    };
    strip_roots_.reserve(sdk::ceil_div(width_, strip) * height_);
    column_roots_.reserve(std::min(strip, width_) * height_);
    for (int64_t i = 0; i < std::min(strip, width_); ++i) add_roots(column_roots_, i);
    for (int64_t column = 0; column < width_; column += strip) add_roots(strip_roots_, column);
  }

  uint64_t scratch_bytes() const override { return team_.size() * second_.scratch_bytes(); }
  uint64_t held_bytes() const override {
    return first_.held_bytes() + second_.held_bytes() + table_bytes(strip_roots_, column_roots_);
  }
  bool runs_in_place() const override { return false; }

  void run(const Block<T>& block, char* scratch) const override {
    for (int64_t line = 0; line < block.count; ++line) {
      const Complex<T>* from = block.from + line * block.in.row;
      Complex<T>* to = block.to + line * block.out.row;
      for_each_strip(width_, scratch, [&](int64_t column, int64_t count, char* own) {
        Complex<T>* rows = to + column * height_;
        first_.run({from + column,
                    {1, width_},
                    rows,
                    {height_},
                    count,
                    {.before = block.scales.before},
                    {.output = reinterpret_cast<uintptr_t>(rows)}},
                   own);
        for (int64_t i = column; i < column + count; ++i) twiddle(to + i * height_, i);
      });
      for_each_strip(height_, scratch, [&](int64_t column, int64_t count, char* own) {
        const Strides columns{1, height_};
        second_.run(
            {to + column, columns, to + column, columns, count, {.after = block.scales.after}},
            own);
      });
    }
  }

 private:
  static constexpr int64_t strip = LaneFft<T>::strip;

  // The largest divisor that does not exceed the square root.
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

  sdk::Team team_;
  int64_t height_, width_;
  LaneFft<T> first_, second_;
  // An element's twiddle factor is the product of one for its strip and one for its column within
  // the strip. That keeps the tables small.
  std::vector<Complex<T>> strip_roots_, column_roots_;
};

// Bluestein's algorithm, for lines that are too few or too long for the version in LaneFft.
template <class T>
class ChirpFft : public ComplexFft<T> {
 public:
  ChirpFft(const Lines& lines, const sdk::Team& team)
      : team_(team),
        length_(lines.length),
        padded_(Chirp<T>::padded_length(length_)),
        forward_(plan_contiguous<T>({padded_, lines.count, false}, team)),
        backward_(plan_contiguous<T>({padded_, lines.count, true}, team)),
        signal_(scratch_.add<Complex<T>>(lines.count * padded_)),
        spectrum_(scratch_.add<Complex<T>>(lines.count * padded_)),
        inner_(scratch_.add(static_cast<int64_t>(forward_->scratch_bytes()))),
        chirp_(length_, lines.inverse, team) {}

  uint64_t scratch_bytes() const override { return scratch_.bytes(); }
  uint64_t held_bytes() const override {
    return forward_->held_bytes() + backward_->held_bytes() + chirp_.held_bytes();
  }

  void run(const Block<T>& block, char* scratch) const override {
    auto* signal = sdk::array_at<Complex<T>>(scratch, signal_);
    auto* spectrum = sdk::array_at<Complex<T>>(scratch, spectrum_);
    const Complex<T>* factors = chirp_.factors.data();
    const auto for_each_stretch = [&](int64_t length, auto body) {
      team_.share(length, [&](int64_t begin, int64_t end, int) {
        for (int64_t line = 0; line < block.count; ++line) body(line, begin, end);
      });
    };
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = signal + line * padded_;
      const int64_t middle = std::clamp(length_, begin, end);
      multiply(block.from + line * block.in.row, block.scales.before, factors, row, begin, middle);
      std::fill(row + middle, row + end, Complex<T>{});
    });
    forward_->run({signal, {padded_}, spectrum, {padded_}, block.count}, scratch + inner_);
    for_each_stretch(padded_, [&](int64_t line, int64_t begin, int64_t end) {
      Complex<T>* row = spectrum + line * padded_;
      multiply(row, T{1}, chirp_.response.data(), row, begin, end);
    });
    backward_->run({spectrum, {padded_}, signal, {padded_}, block.count}, scratch + inner_);
    for_each_stretch(length_, [&](int64_t line, int64_t begin, int64_t end) {
      const Complex<T>* row = signal + line * padded_;
      Complex<T>* to = block.to + line * block.out.row;
      // The scale comes last, because the rotation can shrink a part that would overflow.
      for_each_packet<T>(begin, end, [=, after = block.scales.after]<class P>(P, int64_t k) {
        (P::load(row + k) * P::load(factors + k) * after).store(to + k);
      });
    });
  }

 private:
  sdk::Team team_;
  int64_t length_, padded_;
  std::unique_ptr<ComplexFft<T>> forward_, backward_;
  sdk::WorkspaceLayout scratch_;
  int64_t signal_, spectrum_, inner_;
  Chirp<T> chirp_;
};

}  // namespace

template <class T>
Chirp<T>::Chirp(int64_t length, bool inverse, const sdk::Team& team)
    : factors(chirp_of<T>(length, inverse)), response(padded_length(length)) {
  const int64_t padded = std::ssize(response);
  const std::vector<Complex<T>> filter = chirp_filter(factors, padded);
  const auto fft = plan_contiguous<T>({padded, 1, false}, team);
  std::vector<Packet<T>> scratch(fft->scratch_bytes() / sizeof(Packet<T>));
  fft->run({filter.data(), {padded}, response.data(), {padded}, 1},
           reinterpret_cast<char*>(scratch.data()));
}

template <class T>
std::unique_ptr<ComplexFft<T>> ComplexFft<T>::plan(const Lines& lines, const sdk::Team& team) {
  const int64_t size = staged_length<T>(lines.length);
  const bool is_short = size <= LaneFft<T>::largest_size;
  if (is_short && lines.count >= Packet<T>::count) return std::make_unique<LaneFft<T>>(lines, team);
  if (size != lines.length) return std::make_unique<ChirpFft<T>>(lines, team);
  // From this length on, one line has enough columns to fill the lanes.
  if (size >= 256) return std::make_unique<SplitFft<T>>(lines, team);
  return std::make_unique<LaneFft<T>>(lines, team);
}

template struct Chirp<float>;
template struct Chirp<double>;
template class ComplexFft<float>;
template class ComplexFft<double>;

}  // namespace oprack::signal::cpu
