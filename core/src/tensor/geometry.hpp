// Checks layouts, and works out which bytes they cover.
#pragma once

#include "oprack/sdk/layout.hpp"

namespace oprack::core {

using sdk::Layout;

// Throws unless every size and offset fits in 62 bits. Null strides mean row-major.
// The alignment is left 0.
Layout checked_layout(oprack_dtype dtype, int32_t rank, const int64_t* shape,
                      const int64_t* strides);

uint32_t natural_alignment(oprack_dtype dtype, bool is_on_cpu);

// The range from the lowest byte to one past the highest, relative to element (0, 0, ...). An empty
// layout has an empty range.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};
ByteRange byte_range(const Layout& layout);

// Whether two indices may name one element, as in a broadcast view.
bool may_repeat_elements(const Layout& layout);
// Whether the elements fill their byte range, in any order.
bool is_dense(const Layout& layout);
// Whether each element has the same offset and size in both layouts.
bool has_same_offsets(const Layout& a, const Layout& b);
// A layout with the same order of axes in memory, but with no gaps and no negative stride.
Layout dense_like(const Layout& layout);

// The answer is exact for views made by slicing and permuting, and true if a short search fails.
bool may_share_bytes(const Layout& a, const void* a_data, const Layout& b, const void* b_data);

// Text such as "f32 4x3".
std::string layout_text(const Layout& layout);

}  // namespace oprack::core
