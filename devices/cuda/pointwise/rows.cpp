// Schedules loops::Rows, which takes any layout.
#include <bit>

#include "pointwise/geometry.hpp"

namespace oprack::cuda {
namespace {

constexpr int vector_bytes = 16;
// The bytes that a thread loads for each unit of unrolling. Four units hide the latency of memory.
constexpr int bytes_in_flight = 8;
// The formulas are inlined once for each element, so these limits bound the compile time.
constexpr int elements_per_unroll = 4;
constexpr int most_elements = 64;
// A row of this many packs fills whole sectors even without vectors, and wastes little at its end.
constexpr int packs_in_long_row = 8;

bool strides_allow_vectors(const Axes& axes, const std::vector<int>& repeated, int width) {
  for (size_t operand = 0; operand < repeated.size(); ++operand) {
    if (repeated[operand]) continue;
    if (axes[0].strides[operand] != 1) return false;
    for (size_t axis = 1; axis < axes.size(); ++axis) {
      if (axes[axis].strides[operand] % width != 0) return false;
    }
  }
  return true;
}

void choose_packs(Schedule& schedule, const Axes& axes, int unroll) {
  Variant& variant = schedule.variant;
  const Axis& row = axes[0];
  std::vector<int> repeated(variant.sizes.size());
  for (int input = 0; input < schedule.input_count; ++input) {
    repeated[input] = row.strides[input] == 0;
  }
  const int width = vector_bytes / std::ranges::max(variant.sizes);
  const bool allows_vectors = strides_allow_vectors(axes, repeated, width);
  const bool is_long = row.extent >= packs_in_long_row * width;
  if (width > 1 && (is_long || (allows_vectors && row.extent % width == 0))) {
    variant.width = width;
    variant.repeated = repeated;
    schedule.strides_allow_vectors = allows_vectors;
  }

  int pack_bytes = 0;
  for (int input = 0; input < schedule.input_count; ++input) {
    const bool is_broadcast =
        std::ranges::any_of(axes, [&](const Axis& axis) { return axis.strides[input] == 0; });
    if (!is_broadcast) pack_bytes += variant.width * variant.sizes[input];
  }
  while (variant.rounds * pack_bytes < bytes_in_flight * unroll && 2 * variant.rounds <= unroll &&
         variant.rounds * variant.width < std::min(elements_per_unroll * unroll, most_elements)) {
    variant.rounds *= 2;
  }
  if (axes.size() == 1) variant.axis_limit = 1;
}

}  // namespace

Schedule schedule_rows(Schedule schedule, Axes axes, bool is_small, int unroll) {
  if (!is_small) choose_packs(schedule, axes, unroll);
  const Variant& variant = schedule.variant;

  const Axis row = axes[0];
  axes[0] = {sdk::ceil_div(row.extent, variant.width), std::vector<int64_t>(row.strides.size())};
  int64_t pack_count = 1;
  for (const Axis& axis : axes) pack_count *= axis.extent;
  schedule.blocks = sdk::ceil_div(pack_count, variant.threads * variant.rounds);

  put(schedule, axes);
  put(schedule, pack_count);
  put(schedule, row.extent);
  for (const int64_t stride : row.strides) put(schedule, stride);
  return schedule;
}

}  // namespace oprack::cuda
