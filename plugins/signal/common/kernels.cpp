// The kernels that are the same on every device, as sequences of copies and passes.
#include <bit>
#include <cmath>

#include "common/convolution.hpp"
#include "common/copy.hpp"
#include "common/windows.hpp"

namespace oprack::signal {

CopyLoops::CopyLoops(const Copy& copy) : wraps(copy.wraps) {
  std::vector<CopyAxis> sorted;
  for (int i = 0; i < copy.to.rank; ++i) {
    const CopyAxis axis{copy.to.shape[i], copy.from.shape[i], copy.start[i], copy.from.strides[i],
                        copy.to.strides[i]};
    if (axis.extent == 1 && axis.is_plain()) continue;
    const auto lies_closer = [&](const CopyAxis& other) {
      return std::abs(other.to_stride) < std::abs(axis.to_stride);
    };
    sorted.insert(std::ranges::find_if(sorted, lies_closer), axis);
  }
  std::vector<CopyAxis> axes;
  for (CopyAxis axis : sorted) {
    if (!axes.empty() && axes.back().is_plain() && axis.is_plain() &&
        axes.back().from_stride == axis.from_stride * axis.extent &&
        axes.back().to_stride == axis.to_stride * axis.extent) {
      axis.given = axis.extent *= axes.back().extent;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  while (axes.size() < 2) axes.insert(axes.begin(), CopyAxis{});

  columns = axes.back();
  axes.pop_back();
  auto row_axis = axes.end() - 1;
  int64_t closest = std::abs(columns.from_stride);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (axis->from_stride == 0 || std::abs(axis->from_stride) >= closest) continue;
    closest = std::abs(axis->from_stride);
    row_axis = axis;
    transposes = true;
  }
  rows = *row_axis;
  axes.erase(row_axis);
  for (const CopyAxis& axis : axes) {
    outer[outer_rank++] = axis;
    matrices *= axis.extent;
  }
}

namespace {

enum class Memory { first_input, second_input, output, workspace, table };
struct Place {
  Memory memory;
  int64_t offset = 0;  // in bytes

  Place advanced(int64_t elements, oprack_dtype dtype) const {
    return {memory, offset + elements * sdk::size_of(dtype)};
  }
};
constexpr Place input{Memory::first_input};
constexpr Place output{Memory::output};

// A kernel that runs steps in turn, between its operands and arrays in its workspace.
class Sequence {
 public:
  uint64_t workspace_bytes() const { return arrays_.bytes() + step_bytes_; }

  void launch(const sdk::Launch& launch) const {
    char* steps_workspace = launch.workspace<char>() + arrays_.bytes();
    for (const Entry& entry : entries_) {
      entry.step->run(address(launch, entry.from), address(launch, entry.to), steps_workspace,
                      launch.stream());
    }
  }

 protected:
  // Tables grow with the result, so an impossible one must fail before they fill the memory.
  static void check_fits(const sdk::Request& request) {
    const uint64_t bytes =
        sdk::element_count(request.output()) * sdk::size_of(request.output().dtype);
    const uint64_t memory = request.host().device().memory_bytes;
    if (memory == 0 || bytes <= memory) return;
    sdk::fail(OPRACK_OUT_OF_MEMORY, "the result takes ", bytes, " bytes, but the device has ",
              memory);
  }

  Place add_array(const sdk::Layout& packed) {
    return {Memory::workspace, static_cast<int64_t>(arrays_.add(packed))};
  }
  Place add_table(const sdk::Host& host, const std::vector<char>& bytes) {
    table_ = host.allocate(bytes.size(), bytes.data());
    return {Memory::table};
  }
  void add_step(std::unique_ptr<Step> step, Place from, Place to) {
    step_bytes_ = std::max(step_bytes_, step->workspace_bytes());
    entries_.push_back({std::move(step), from, to});
  }

 private:
  struct Entry {
    std::unique_ptr<Step> step;
    Place from, to;
  };

  char* address(const sdk::Launch& launch, Place place) const {
    const void* base = table_.get();
    if (place.memory == Memory::first_input) base = launch.input(0);
    if (place.memory == Memory::second_input) base = launch.input(1);
    if (place.memory == Memory::output) base = launch.output();
    if (place.memory == Memory::workspace) base = launch.workspace();
    return static_cast<char*>(const_cast<void*>(base)) + place.offset;
  }

  std::vector<Entry> entries_;
  WorkspaceLayout arrays_;
  uint64_t step_bytes_ = 0;
  std::shared_ptr<void> table_;
};

double scale_of(Transform kind, Norm norm, const std::vector<TransformAxis>& axes) {
  double points = 1;
  for (const TransformAxis& each : axes) points *= static_cast<double>(each.length);
  if (norm == Norm::ortho) return 1 / std::sqrt(points);
  return is_inverse(kind) == (norm == Norm::backward) ? 1 / points : 1;
}

// Transforms a few axes at a time. Each pass pads only its own axes, so none transforms zeros.
class Transformer : public Sequence {
 public:
  Transformer(const sdk::Request& request, Transform kind) {
    check_fits(request);
    const std::vector<TransformAxis> axes = transformed_axes(request, kind);
    const int real_axis = axes.back().axis;
    const sdk::Layout& out = request.output();
    sdk::Layout current = request.input(0);
    for (const TransformAxis& each : axes) {
      const bool is_half = kind == Transform::irfft && each.axis == real_axis;
      current.shape[each.axis] =
          std::min(current.shape[each.axis], is_half ? half_spectrum(each.length) : each.length);
    }

    const std::vector<std::vector<TransformAxis>> groups = groups_of(axes, kind);
    sdk::Layout middle = out;
    Place middle_place = output;
    middle.dtype = sdk::complex_dtype(sdk::compute_dtype(out.dtype));
    if (groups.size() > 1 && !(middle.dtype == out.dtype)) {
      if (kind == Transform::irfft) middle.shape[real_axis] = current.shape[real_axis];
      sdk::pack_strides(middle);
      middle_place = add_array(middle);
    }

    Place place = input;
    for (const std::vector<TransformAxis>& group : groups) {
      const bool is_last = &group == &groups.back();
      const Transform complex_kind = is_inverse(kind) ? Transform::ifft : Transform::fft;
      Pass pass{group.back().axis == real_axis ? kind : complex_kind, group, current,
                is_last ? out : middle};
      std::copy_n(current.shape, current.rank, pass.to.shape);
      for (const TransformAxis& each : group) pass.to.shape[each.axis] = out.shape[each.axis];
      if (is_last) pass.scale = scale_of(kind, request.choice<Norm>(transform_norm), axes);
      const Place target = is_last ? output : middle_place;
      if (sdk::element_count(pass.to) > 0) add_step(plan_pass(request, pass), place, target);
      current = pass.to;
      place = target;
    }
  }

 private:
  // The real axis is the last of its group, which is the one that touches the real operand.
  static std::vector<std::vector<TransformAxis>> groups_of(const std::vector<TransformAxis>& axes,
                                                           Transform kind) {
    std::vector<std::vector<TransformAxis>> groups;
    for (auto end = axes.end(); end != axes.begin(); end -= std::ssize(groups.back())) {
      const auto size = std::min<int64_t>(end - axes.begin(), device_traits.axes_per_pass);
      groups.emplace_back(end - size, end);
    }
    if (kind == Transform::irfft) std::ranges::reverse(groups);
    return groups;
  }
};

template <Transform kind>
struct TransformKernel : Transformer {
  explicit TransformKernel(const sdk::Request& request) : Transformer(request, kind) {}
};

template <bool inverse>
struct ShiftKernel : Sequence {
  explicit ShiftKernel(const sdk::Request& request) {
    Copy copy{.from = request.input(0), .to = request.output(), .wraps = true};
    const bool shifts_all = !request.has_attribute(shift_axes);
    const auto axes = shifts_all ? std::vector<int>() : listed_axes(request, shift_axes);
    for (int axis = 0; axis < copy.to.rank; ++axis) {
      const int64_t n = copy.to.shape[axis];
      if (shifts_all || sdk::contains(axes, axis)) copy.start[axis] = (n + !inverse) / 2 % n;
    }
    add_step(plan_copy(request, copy), input, output);
  }
};

// The plan holds the window, so it has the same bits on every device.
template <std::vector<char> (*window)(const sdk::Arguments&)>
struct WindowKernel : Sequence {
  explicit WindowKernel(const sdk::Request& request) {
    check_fits(request);
    const sdk::Layout& out = request.output();
    add_step(plan_copy(request, {sdk::packed_layout(out.dtype, sdk::shape_of(out)), out}),
             add_table(request.host(), window(request)), output);
  }
};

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

OPRACK_KERNEL(TransformKernel<Transform::fft>, .op = "signal.fft", .in_place_inputs = 1);
OPRACK_KERNEL(TransformKernel<Transform::ifft>, .op = "signal.ifft", .in_place_inputs = 1);
OPRACK_KERNEL(TransformKernel<Transform::rfft>, .op = "signal.rfft");
OPRACK_KERNEL(TransformKernel<Transform::irfft>, .op = "signal.irfft");
OPRACK_KERNEL(ShiftKernel<false>, .op = "signal.fftshift");
OPRACK_KERNEL(ShiftKernel<true>, .op = "signal.ifftshift");
OPRACK_KERNEL(WindowKernel<hann_window>, .op = "signal.hann");
OPRACK_KERNEL(WindowKernel<kaiser_window>, .op = "signal.kaiser");
OPRACK_KERNEL(FftConvolution, .op = "signal.convolve", .name = "fft", .priority = 10);

}  // namespace oprack::signal
