// Encodes a loop's axes for the GPU.
#include "pointwise/geometry.hpp"

#include <bit>

namespace oprack::cuda {
namespace {

// Granlund and Montgomery's division: n / d is (high half of n * multiplier, plus n) >> shift.
void put_divisor(Schedule& schedule, int64_t divisor) {
  const auto value = static_cast<uint64_t>(divisor);
  const auto shift = static_cast<int>(std::bit_width(value - 1));
  const __uint128_t excess = (uint64_t{1} << shift) - value;
  put(schedule, divisor);
  put(schedule, static_cast<int64_t>((excess << 8 * schedule.variant.index_bytes) / value + 1));
  put(schedule, shift);
}

}  // namespace

void put(Schedule& schedule, int64_t value) {
  for (int byte = 0; byte < schedule.variant.index_bytes; ++byte) {
    schedule.geometry.push_back(static_cast<unsigned char>(value >> 8 * byte));
  }
}

void put(Schedule& schedule, const Axes& axes) {
  const size_t operand_count = schedule.variant.sizes.size();
  Axes padded = axes;
  padded.resize(schedule.variant.axis_limit, {1, std::vector<int64_t>(operand_count)});
  put(schedule, std::ssize(axes));
  for (const Axis& axis : padded) put_divisor(schedule, axis.extent);
  for (size_t operand = 0; operand < operand_count; ++operand) {
    for (const Axis& axis : padded) put(schedule, axis.strides[operand]);
  }
}

}  // namespace oprack::cuda
