// Transforms, shifts and windows for every device, as sequences of copies and passes.
#include <cmath>

#include "common/sequence.hpp"
#include "common/windows.hpp"

namespace oprack::signal {
namespace {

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
    const sdk::Layout& out = request.output();
    check_fits(request.host(), bytes_of(out));
    const std::vector<TransformAxis> axes = transformed_axes(request, kind);
    const int real_axis = axes.back().axis;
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
      if (is_last) pass.scale = scale_of(kind, request.choice<Norm>("norm"), axes);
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
    const bool shifts_all = !request.has_attribute("axes");
    const auto axes = shifts_all ? std::vector<int>() : listed_axes(request);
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
    const sdk::Layout& out = request.output();
    check_fits(request.host(), 2 * bytes_of(out));
    add_step(plan_copy(request, {sdk::packed_layout(out.dtype, sdk::shape_of(out)), out}),
             add_table(request.host(), window(request)), output);
  }
};

}  // namespace

OPRACK_KERNEL(TransformKernel<Transform::fft>, .op = "signal.fft", .in_place = "x");
OPRACK_KERNEL(TransformKernel<Transform::ifft>, .op = "signal.ifft", .in_place = "x");
OPRACK_KERNEL(TransformKernel<Transform::rfft>, .op = "signal.rfft");
OPRACK_KERNEL(TransformKernel<Transform::irfft>, .op = "signal.irfft");
OPRACK_KERNEL(ShiftKernel<false>, .op = "signal.fftshift");
OPRACK_KERNEL(ShiftKernel<true>, .op = "signal.ifftshift");
OPRACK_KERNEL(WindowKernel<hann_window>, .op = "signal.hann");
OPRACK_KERNEL(WindowKernel<kaiser_window>, .op = "signal.kaiser");

}  // namespace oprack::signal
