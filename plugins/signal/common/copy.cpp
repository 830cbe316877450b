// Orders and merges the loops of a copy.
#include "common/copy.hpp"

namespace oprack::signal {

CopyLoops::CopyLoops(const Copy& copy, const sdk::Loop::PerAxis& flag_strides) : wraps(copy.wraps) {
  std::vector<CopyAxis> sorted;
  for (int i = 0; i < copy.to.rank; ++i) {
    const CopyAxis axis{copy.to.shape[i],     copy.from.shape[i], copy.start[i],
                        copy.from.strides[i], copy.to.strides[i], flag_strides[i]};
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
        axes.back().to_stride == axis.to_stride * axis.extent &&
        axes.back().flag_stride == axis.flag_stride * axis.extent) {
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

}  // namespace oprack::signal
