// Functions that inspect and build layouts.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "oprack/abi/layout.h"
#include "oprack/sdk/dtype.hpp"

namespace oprack::sdk {

using Layout = oprack_layout;

inline std::span<const int64_t> shape_of(const Layout& layout) {
  return {layout.shape, static_cast<size_t>(layout.rank)};
}
inline std::span<const int64_t> strides_of(const Layout& layout) {
  return {layout.strides, static_cast<size_t>(layout.rank)};
}

// A negative axis counts from the end.
inline int64_t extent(const Layout& layout, int axis) {
  return layout.shape[axis < 0 ? axis + layout.rank : axis];
}
inline int64_t stride(const Layout& layout, int axis) {
  return layout.strides[axis < 0 ? axis + layout.rank : axis];
}

// The number of elements. With `skipped_axes`, the number of rows (1) or matrices (2).
inline int64_t element_count(const Layout& layout, int skipped_axes = 0) {
  int64_t count = 1;
  for (int axis = 0; axis < layout.rank - skipped_axes; ++axis) count *= layout.shape[axis];
  return count;
}

// The offset, in elements, of element number `index` in row-major order. With `skipped_axes`, the
// offset of that row (1) or matrix (2).
inline int64_t offset_of(const Layout& layout, int64_t index, int skipped_axes = 0) {
  int64_t offset = 0;
  for (int axis = layout.rank - skipped_axes - 1; axis > 0; --axis) {
    offset += index % layout.shape[axis] * layout.strides[axis];
    index /= layout.shape[axis];
  }
  return layout.rank > skipped_axes ? offset + index * layout.strides[0] : 0;
}

// Gives the layout row-major strides with no gaps.
inline void pack_strides(Layout& layout) {
  int64_t step = 1;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    layout.strides[axis] = step;
    step *= std::max<int64_t>(layout.shape[axis], 1);
  }
}

inline Layout packed_layout(oprack_dtype dtype, std::span<const int64_t> shape) {
  if (shape.size() > OPRACK_MAX_RANK) {
    invalid_argument("the rank is ", shape.size(), ", but the limit is ", OPRACK_MAX_RANK);
  }
  Layout layout{};
  layout.struct_size = sizeof layout;
  layout.dtype = dtype;
  layout.rank = static_cast<int32_t>(shape.size());
  layout.alignment = static_cast<uint32_t>(size_of(dtype));
  std::copy(shape.begin(), shape.end(), layout.shape);
  pack_strides(layout);
  return layout;
}

// Whether the elements lie in row-major order with no gaps.
inline bool is_packed(const Layout& layout) {
  int64_t step = 1;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != step) return element_count(layout) == 0;
    step *= layout.shape[axis];
  }
  return true;
}

// "4x3", or "a scalar" at rank 0.
inline std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t length : shape) text += concat(text.empty() ? "" : "x", length);
  return shape.empty() ? "a scalar" : text;
}
inline std::string shape_text(const Layout& layout) { return shape_text(shape_of(layout)); }

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace oprack::sdk
