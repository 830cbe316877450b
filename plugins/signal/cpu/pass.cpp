// Transforms along one axis on the CPU, a block of lines at a time.
#include <bit>

#include "common/steps.hpp"
#include "cpu/fftw.hpp"
#include "cpu/lane_fft.hpp"
#include "cpu/row_fft.hpp"

namespace oprack::signal {
namespace cpu {
namespace {

// A real line of even length is transformed as a complex one of half that length. This turns the
// spectrum of the complex line into that of the real one, or back.
template <class T>
class Fold {
 public:
  using Complex = sdk::complex<T>;

  Fold() = default;
  Fold(int64_t length, bool inverse, double scale)
      : half_(length / 2),
        inverse_(inverse),
        scale_(static_cast<T>(inverse ? scale : scale / 2)),
        twiddles_(half_ / 2 + 1) {
    const Roots roots(length, inverse);
    const double factor = inverse ? scale : -scale / 2;
    for (int64_t k = 0; k < std::ssize(twiddles_); ++k) {
      const sdk::c128 root = roots.at<double>(k);
      twiddles_[k] = {static_cast<T>(-root.im * factor), static_cast<T>(root.re * factor)};
    }
  }

  void run(const Complex* from, int64_t from_pitch, Complex* to, int64_t to_pitch, int64_t count,
           const Team& team) const {
    for (int64_t line = 0; line < count; ++line)
      fold_ends(from + line * from_pitch, to + line * to_pitch);
    team.share(half_ / 2, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = 0; line < count; ++line) {
        fold_pairs(from + line * from_pitch, to + line * to_pitch, begin + 1, end + 1);
      }
    });
  }

 private:
  void fold_ends(const Complex* from, Complex* to) const {
    if (inverse_) {
      to[0] = {(from[0].re + from[half_].re) * scale_, (from[0].re - from[half_].re) * scale_};
    } else {
      to[0] = {(from[0].re + from[0].im) * (2 * scale_), 0};
      to[half_] = {(from[0].re - from[0].im) * (2 * scale_), 0};
    }
  }

  void fold_pairs(const Complex* from, Complex* to, int64_t begin, int64_t end) const {
    const auto fold = [=, half = half_, scale = scale_, twiddles = twiddles_.data()]<class P>(
                          P, int64_t k) {
      const int64_t mirror = half - k - (P::count - 1);
      const P a = P::load(from + k);
      const P b = P::load(from + mirror).reversed().conjugate();
      const P even = (a + b) * scale;
      const P odd = (a - b) * P::load(twiddles + k);
      (even - odd).conjugate().reversed().store(to + mirror);
      (even + odd).store(to + k);
    };
    for_each_packet<T>(begin, end, fold);
  }

  int64_t half_ = 0;
  bool inverse_ = false;
  T scale_ = 1;
  std::vector<Complex> twiddles_;
};

// Each block is gathered into a buffer, transformed and scattered, except that a side which already
// lies as the buffer would is used where it is.
template <class T>
class CpuPass : public Step {
 public:
  CpuPass(const sdk::Host& host, const Pass& pass)
      : kind_(pass.kind),
        length_(pass.axes[0].length),
        folds_(pass.is_real() && length_ % 2 == 0),
        points_(folds_ ? length_ / 2 : length_),
        scale_(folds_ ? 1 : pass.scale),
        from_(side_of(pass, pass.from, kind_ == Transform::rfft, kind_ == Transform::irfft)),
        to_(side_of(pass, pass.to, kind_ == Transform::irfft, kind_ == Transform::rfft)),
        load_(pass.from.dtype, from_.buffer_dtype),
        store_(kind_ == Transform::irfft ? sdk::dtype_of<T> : to_.buffer_dtype, pass.to.dtype,
               scale_),
        blocks_team_(host, sdk::element_count(pass.to) * std::bit_width<uint64_t>(length_) / 2),
        line_team_(blocks_team_.alone()) {
    check_fits(host, bytes_of(pass.to) + line_bytes());
    const bool by_rows =
        from_.strides.column == 1 && to_.strides.column == 1 && RowFft<T>::suits(points_);
    choose_blocks(pass, by_rows);
    if (folds_) fold_ = Fold<T>(length_, is_inverse(kind_), pass.scale);
    const Lines lines{points_, block_, is_inverse(kind_)};
    fft_ = by_rows ? std::make_unique<RowFft<T>>(lines, line_team_)
                   : ComplexFft<T>::plan(lines, line_team_);
    strided_ = dynamic_cast<const StridedFft<T>*>(fft_.get());
    for (uint64_t& buffer : buffers_)
      buffer = scratch_.add(block_ * (points_ + 1) * sizeof(Complex));
    inner_ = scratch_.add(fft_->scratch_bytes());
  }

  uint64_t workspace_bytes() const override { return blocks_team_.size() * scratch_.bytes(); }

  void run(const void* from, void* to, char* workspace, void* /*stream*/) const override {
    const int64_t blocks_in_row = sdk::ceil_div(row_lines_, block_);
    blocks_team_.share(rows_.count() * blocks_in_row, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t row = block / blocks_in_row;
        const int64_t line = block % blocks_in_row * block_;
        transform(load_.source(from, rows_.offset(0, row) + line * from_.strides.row),
                  store_.target(to, rows_.offset(1, row) + line * to_.strides.row),
                  std::min(block_, row_lines_ - line), workspace + worker * scratch_.bytes());
      }
    });
  }

 private:
  using Complex = sdk::complex<T>;

  struct Side {
    Strides strides;  // a row is a line
    int64_t extent;   // of a line in the operand
    oprack_dtype buffer_dtype;
    int64_t pitch;         // of a line in the buffer
    bool has_whole_lines;  // with the buffer's dtype and length

    bool is_dense() const {
      return strides.column == 1 && strides.row > 0 && strides.row <= 2 * extent;
    }
  };

  // The least that one line takes: two buffers, and with a chirp its two tables and two arrays.
  double line_bytes() const {
    const int64_t padded = staged_length<T>(points_);
    const int64_t of_chirp = padded == points_ ? 0 : points_ + 3 * padded;
    return static_cast<double>((2 * points_ + of_chirp) * sizeof(Complex));
  }

  Side side_of(const Pass& pass, const sdk::Layout& layout, bool is_real, bool is_half) const {
    const int axis = pass.axes[0].axis;
    Side side{{0, layout.strides[axis]},
              layout.shape[axis],
              is_real && folds_ ? sdk::dtype_of<T> : sdk::dtype_of<Complex>,
              is_half && folds_ ? points_ + 1 : length_,
              false};
    side.has_whole_lines = layout.dtype == side.buffer_dtype && side.extent == side.pitch;
    return side;
  }

  // The lines lie in rows, along the axis on which they are closest together.
  void choose_blocks(const Pass& pass, bool by_rows) {
    sdk::Layout from = pass.from;
    sdk::Layout to = pass.to;
    from.shape[pass.axes[0].axis] = to.shape[pass.axes[0].axis] = 1;
    const bool source_leads = std::abs(from_.strides.column) > 1;
    const sdk::Layout* operands[] = {source_leads ? &from : &to, source_leads ? &to : &from};
    rows_ = sdk::make_loop(operands, to.rank, sdk::LoopOrder::first_operand);
    if (!source_leads) std::swap(rows_.strides[0], rows_.strides[1]);
    const int64_t lines = rows_.count();
    if (rows_.rank > 0) {
      row_lines_ = rows_.shape[--rows_.rank];
      from_.strides.row = rows_.strides[0][rows_.rank];
      to_.strides.row = rows_.strides[1][rows_.rank];
    }

    constexpr int64_t block_bytes = 8 << 10;
    const auto is_across = [](const Side& side) {
      return std::abs(side.strides.row) < std::abs(side.strides.column);
    };
    int64_t wanted = std::max<int64_t>(block_bytes / sizeof(Complex) / points_, 1);
    if (!by_rows && points_ <= LaneFft<T>::largest_size)
      wanted = std::max<int64_t>(wanted, Packet<T>::count);
    if (points_ < long_line && (is_across(from_) || is_across(to_)))
      wanted = std::max(wanted, LaneFft<T>::strip);
    block_ = std::min<int64_t>(std::bit_floor<uint64_t>(wanted), row_lines_);
    // Threads take whole lines only if that keeps them evenly busy, and their buffers small.
    if (points_ >= long_line && lines < 4 * blocks_team_.size())
      std::swap(blocks_team_, line_team_);
  }

  // Whether the transform can work on these lines of an operand where they are.
  bool is_usable(const Side& side, const void* lines, int64_t count) const {
    if (!side.has_whole_lines) return false;
    if (strided_ && !folds_) return true;
    if (side.strides.column != 1 || (block_ > 1 && side.strides.row != side.pitch)) return false;
    return strided_ ||
           (count == block_ && reinterpret_cast<uintptr_t>(lines) % FftwPlan::alignment == 0);
  }

  void transform(const void* from, void* to, int64_t count, char* scratch) const {
    Complex* first = complex_array<T>(scratch, buffers_[0]);
    Complex* second = complex_array<T>(scratch, buffers_[1]);
    const bool gathers = (from == to && !strided_) || !is_usable(from_, from, count);
    const bool scatters = !is_usable(to_, to, count);
    if (gathers) gather(from, first, count);
    const Complex* source = gathers ? first : static_cast<const Complex*>(from);
    Complex* result = !scatters ? static_cast<Complex*>(to) : folds_ ? first : second;

    const Strides packed{points_};
    const auto run_fft = [&](const Complex* in, Strides in_strides, Complex* out,
                             Strides out_strides, T scale) {
      if (!strided_) return fft_->run(in, out, scratch + inner_);
      const uintptr_t next_block = block_ * from_.strides.row * load_.source_size();
      strided_->run_strided(
          in, in_strides, out, out_strides, count, scale, scratch + inner_,
          {to_.is_dense() ? reinterpret_cast<uintptr_t>(to) : 0,
           from_.is_dense() ? reinterpret_cast<uintptr_t>(from) + next_block : 0});
    };
    if (!folds_) {
      run_fft(source, gathers ? packed : from_.strides, result, scatters ? packed : to_.strides,
              scatters ? 1 : static_cast<T>(scale_));
    } else if (kind_ == Transform::rfft) {
      run_fft(source, packed, second, packed, 1);
      fold_.run(second, points_, result, points_ + 1, count, line_team_);
    } else {
      fold_.run(source, points_ + 1, second, points_, count, line_team_);
      run_fft(second, packed, result, packed, 1);
    }
    // Scattering a result onto itself scales it.
    if (scatters || (scale_ != 1 && !strided_)) scatter(result, to, count);
  }

  void gather(const void* from, Complex* buffer, int64_t count) const {
    line_team_.share(from_.pitch, [&](int64_t begin, int64_t end, int) {
      const int64_t middle = std::clamp(from_.extent, begin, end);
      load_.move(load_.source(from, begin * from_.strides.column), from_.strides,
                 load_.target(buffer, begin), {from_.pitch}, count, middle - begin);
      load_.clear(load_.target(buffer, middle), {from_.pitch}, count, end - middle);
    });
    if (kind_ != Transform::irfft || folds_) return;
    for (Complex* line = buffer; line < buffer + count * length_; line += length_) {
      line[0].im = 0;
      for (int64_t k = 1; k <= length_ / 2; ++k) line[length_ - k] = {line[k].re, -line[k].im};
    }
  }

  void scatter(const Complex* buffer, void* to, int64_t count) const {
    // A real result of odd length is the real parts of a complex one.
    const int64_t step = kind_ == Transform::irfft && !folds_ ? 2 : 1;
    line_team_.share(to_.extent, [&](int64_t begin, int64_t end, int) {
      store_.move(store_.source(buffer, begin * step), {to_.pitch * step, step},
                  store_.target(to, begin * to_.strides.column), to_.strides, count, end - begin);
    });
  }

  Transform kind_;
  int64_t length_;
  bool folds_;
  int64_t points_;  // of the complex transform
  double scale_;    // that is left for the scatter
  Side from_, to_;
  Mover load_, store_;
  Team blocks_team_, line_team_;  // one of them works alone
  sdk::Loop rows_;
  int64_t row_lines_ = 1;
  int64_t block_ = 1;  // lines
  Fold<T> fold_;
  std::unique_ptr<ComplexFft<T>> fft_;
  const StridedFft<T>* strided_ = nullptr;  // fft_, if it is of that kind
  WorkspaceLayout scratch_;
  uint64_t buffers_[2] = {};
  uint64_t inner_ = 0;
};

}  // namespace
}  // namespace cpu

const DeviceTraits device_traits{.axes_per_pass = 1, .direct_products = 2 * cpu::register_bytes};

std::unique_ptr<Step> plan_pass(const sdk::Request& request, const Pass& pass) {
  return sdk::with_element_type<float, double>(
      pass.part_dtype(), [&]<class T>(T) -> std::unique_ptr<Step> {
        return std::make_unique<cpu::CpuPass<T>>(request.host(), pass);
      });
}

}  // namespace oprack::signal
