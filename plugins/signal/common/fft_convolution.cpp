// Convolution by Fourier transforms, for every device.
#include <bit>

#include "common/convolution.hpp"
#include "common/sequence.hpp"

namespace oprack::signal {
namespace {

// Overlap-save: each segment of the signal is convolved circularly, and what wrapped is dropped.
// All layouts here have the axes [batch..., segment, sample].
class FftConvolution : public Sequence {
 public:
  static void supports(const sdk::Request& request) {
    const Convolution problem(request);
    if (std::min(problem.taps, problem.kept.count) * problem.products() <=
        device_traits.direct_products * Convolution::parts_of(problem.out)) {
      sdk::unsupported("the filter or the result is short");
    }
    if (problem.batch.rank + 2 > OPRACK_MAX_RANK) sdk::unsupported("the batch has too many axes");
  }

  explicit FftConvolution(const sdk::Request& request)
      : problem_(request), dtype_(sdk::compute_dtype(problem_.out.dtype)) {
    choose_segments();
    check_room(request);
    const bool is_real = !sdk::is_complex_dtype(dtype_);
    const oprack_dtype complex = sdk::complex_dtype(dtype_);
    const int64_t bins = is_real ? half_spectrum(length_) : length_;
    const int last = problem_.batch.rank + 1;
    const std::vector<TransformAxis> axes{{last, length_}};
    const Transform forward = is_real ? Transform::rfft : Transform::fft;
    const Place inputs[] = {input, {Memory::second_input}};

    // A filter that the batch shares is transformed once.
    sdk::Layout filter = operand(problem_.filter, Convolution::filter_operand, 1, problem_.taps);
    for (int axis = 0; axis < last; ++axis) {
      if (filter.strides[axis] == 0) filter.shape[axis] = 1;
    }
    const sdk::Layout response = packed(filter, complex, 1, bins);
    const Place response_place = add_array(response);
    add_step(
        plan_pass(request, {forward, axes, filter, response, 1 / static_cast<double>(length_)}),
        inputs[1 - problem_.signal_input], response_place);

    Copy pad{operand(problem_.signal, Convolution::signal_operand, 1, problem_.samples), {}};
    pad.to = packed(pad.from, dtype_, 1, (segments_ - 1) * step_ + length_);
    pad.start[last] = problem_.kept.first - lead_;
    const sdk::Layout results = packed(pad.to, dtype_, segments_, length_);
    const Place samples_place = add_array(results);
    add_step(plan_copy(request, pad), inputs[problem_.signal_input], samples_place);

    const sdk::Layout spectra = packed(results, complex, segments_, bins);
    const Place spectra_place = add_array(spectra);
    add_step(plan_pass(request, {forward, axes, cut(pad.to, segments_, step_, length_), spectra}),
             samples_place, spectra_place);
    add_step(plan_copy(request,
                       {.from = broadcast(response, spectra), .to = spectra, .multiplies = true}),
             response_place, spectra_place);
    add_step(
        plan_pass(request, {is_real ? Transform::irfft : Transform::ifft, axes, spectra, results}),
        spectra_place, samples_place);

    const int64_t whole = problem_.kept.count / step_;
    add_results(request, results, samples_place, 0, whole, step_);
    add_results(request, results, samples_place, whole, 1, problem_.kept.count % step_);
  }

 private:
  void choose_segments() {
    const Kept kept = problem_.kept;
    const int64_t full = problem_.samples + problem_.taps - 1;
    const int64_t one_piece = quick_length(std::max(full - kept.first, kept.first + kept.count));
    const int64_t piece = std::bit_ceil<uint64_t>(std::max<int64_t>(4 * problem_.taps, 1024));
    if (one_piece <= 2 * piece) {
      length_ = one_piece;
      lead_ = kept.first;
      step_ = kept.count;
    } else {
      length_ = piece;
      lead_ = sdk::round_up(problem_.taps - 1, 16);  // keeps the segments aligned
      step_ = length_ - lead_;
    }
    segments_ = sdk::ceil_div(kept.count, step_);
  }

  // For the segments and their spectra, which broadcast inputs can make any size.
  void check_room(const sdk::Request& request) const {
    const auto row_bytes = static_cast<double>(segments_ * length_ * sdk::size_of(dtype_));
    const double bytes = 2 * row_bytes * static_cast<double>(problem_.batch.count());
    if (bytes > static_cast<double>(request.workspace_limit())) {
      sdk::unsupported("it needs a workspace of at least ", bytes, " bytes");
    }
    check_fits(request.host(), bytes + bytes_of(problem_.out));
  }

  // Moves `width` results from each of `count` segments to the output.
  void add_results(const sdk::Request& request, const sdk::Layout& results, Place place,
                   int64_t first, int64_t count, int64_t width) {
    if (count == 0 || width == 0) return;
    const sdk::Layout out = operand(problem_.out, Convolution::out_operand, count, width);
    add_step(plan_copy(request, {cut(results, count, length_, width), out}),
             place.advanced(first * length_ + lead_, dtype_),
             output.advanced(first * step_ * sdk::stride(out, -1), out.dtype));
  }

  sdk::Layout operand(sdk::Layout layout, Convolution::Operand index, int64_t segments,
                      int64_t width) const {
    const sdk::Loop& batch = problem_.batch;
    layout.strides[batch.rank + 1] = sdk::stride(layout, -1);
    layout.rank = batch.rank + 2;
    std::copy_n(batch.shape.begin(), batch.rank, layout.shape);
    std::copy_n(batch.strides[index].begin(), batch.rank, layout.strides);
    return cut(layout, segments, width, width);
  }

  // The rows of `layout`, as segments that begin `step` samples apart.
  static sdk::Layout cut(sdk::Layout layout, int64_t segments, int64_t step, int64_t width) {
    layout.shape[layout.rank - 2] = segments;
    layout.strides[layout.rank - 2] = step * sdk::stride(layout, -1);
    layout.shape[layout.rank - 1] = width;
    return layout;
  }

  static sdk::Layout packed(const sdk::Layout& batch, oprack_dtype dtype, int64_t segments,
                            int64_t width) {
    sdk::Layout layout = sdk::packed_layout(dtype, sdk::shape_of(cut(batch, segments, 0, width)));
    layout.alignment = WorkspaceLayout::alignment;
    return layout;
  }

  static sdk::Layout broadcast(sdk::Layout layout, const sdk::Layout& like) {
    for (int axis = 0; axis < layout.rank; ++axis) {
      if (layout.shape[axis] == 1) layout.strides[axis] = 0;
      layout.shape[axis] = like.shape[axis];
    }
    return layout;
  }

  Convolution problem_;
  oprack_dtype dtype_;
  int64_t length_ = 0;  // of a segment
  int64_t lead_ = 0;    // the results that are dropped from its start
  int64_t step_ = 0;    // and those that are kept
  int64_t segments_ = 0;
};

}  // namespace

OPRACK_KERNEL(FftConvolution, .op = "signal.convolve", .name = "fft", .priority = 10);

}  // namespace oprack::signal
