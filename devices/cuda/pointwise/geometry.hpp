// What the row and tile schedules share: the axes of a loop, and their encoding for the GPU.
#pragma once

#include <optional>

#include "pointwise/schedule.hpp"

namespace oprack::cuda {

struct Axis {
  int64_t extent = 1;
  std::vector<int64_t> strides;  // by operand
};

// The axes are listed innermost first, in the memory order of the first output.
using Axes = std::vector<Axis>;

// Appends one field to the geometry. A negative value wraps, as the kernel expects.
void put(Schedule& schedule, int64_t value);

// Appends a loops::Axes.
void put(Schedule& schedule, const Axes& axes);

// These complete a schedule whose sizes, counts, index type and axis limit are already set.
Schedule schedule_rows(Schedule schedule, Axes axes, bool is_small, int unroll);
// Returns nothing if tiling would help no input.
std::optional<Schedule> schedule_tiles(Schedule schedule, const Axes& axes);

}  // namespace oprack::cuda
