// The arithmetic of strides.
#include "tensor/geometry.hpp"

#include <array>
#include <bit>
#include <numeric>

namespace oprack::core {
namespace {

constexpr int64_t size_limit = int64_t{1} << 61;

// The axes that have more than one element, from the smallest stride to the largest.
class AxesByStride {
 public:
  explicit AxesByStride(const Layout& layout) {
    for (int axis = layout.rank - 1; axis >= 0; --axis) {
      if (layout.shape[axis] <= 1) continue;
      int place = count_++;
      for (;
           place > 0 && std::abs(layout.strides[axes_[place - 1]]) > std::abs(layout.strides[axis]);
           --place) {
        axes_[place] = axes_[place - 1];
      }
      axes_[place] = axis;
    }
  }
  const int* begin() const { return axes_.data(); }
  const int* end() const { return axes_.data() + count_; }

 private:
  std::array<int, OPRACK_MAX_RANK> axes_{};
  int count_ = 0;
};

// Solves a bounded linear Diophantine equation by depth-first search: whether a sum of terms
// step * x, with each x between 0 and its bound, can equal a target.
class BoundedSum {
 public:
  void add(int64_t step, int64_t bound) {
    if (step == 0 || bound <= 0) return;
    int place = 0;
    while (place < count_ && terms_[place].step > step) ++place;
    if (place == count_ || terms_[place].step != step) {
      for (int i = count_++; i > place; --i) terms_[i] = terms_[i - 1];
      terms_[place] = {step, 0, 0, 0};
    }
    terms_[place].bound += bound;
  }

  bool can_make(int64_t target) {
    for (int i = count_ - 1; i >= 0; --i) {
      terms_[i].reach = terms_[i + 1].reach + terms_[i].step * terms_[i].bound;
      terms_[i].divisor = std::gcd(terms_[i + 1].divisor, terms_[i].step);
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t step, bound;
    int64_t reach, divisor;  // the largest sum and the GCD of this term and the smaller ones
  };

  bool search(int index, int64_t target) {
    const Term& term = terms_[index];
    if (index == count_) return target == 0;
    if (target < 0 || target > term.reach || target % term.divisor != 0) return false;
    const int64_t least =
        sdk::ceil_div(std::max<int64_t>(target - terms_[index + 1].reach, 0), term.step);
    for (int64_t x = std::min(term.bound, target / term.step); x >= least; --x) {
      if (--patience_ < 0 || search(index + 1, target - x * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * OPRACK_MAX_RANK + 2> terms_{};
  int count_ = 0;
  int patience_ = 10'000;
};

}  // namespace

Layout checked_layout(oprack_dtype dtype, int32_t rank, const int64_t* shape,
                      const int64_t* strides) {
  if (dtype.bits == 0 || dtype.bits % 8 != 0 || dtype.lanes == 0) {
    sdk::fail(OPRACK_INVALID_DTYPE, "an element must be whole bytes, and ", dtype, " is not");
  }
  if (rank < 0 || rank > OPRACK_MAX_RANK) {
    sdk::invalid_argument("the rank must be 0 to ", OPRACK_MAX_RANK, ", not ", rank);
  }
  if (rank > 0 && !shape) sdk::invalid_argument("the rank is ", rank, ", but the shape is null");
  const std::span extents(shape, static_cast<size_t>(rank));

  __extension__ using Wide = __int128;
  Wide bytes = sdk::size_of(dtype);
  Wide reach = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) {
      sdk::invalid_argument("the shape ", sdk::shape_text(extents), " has a negative extent");
    }
    bytes *= std::max<int64_t>(shape[axis], 1);
    if (bytes >= size_limit) {
      sdk::invalid_argument("a tensor of ", dtype, " with the shape ", sdk::shape_text(extents),
                            " is too large to address");
    }
    const Wide step = strides ? strides[axis] : 0;
    reach += (step < 0 ? -step : step) * std::max<int64_t>(shape[axis] - 1, 1);
    if (reach >= size_limit / sdk::size_of(dtype)) {
      sdk::invalid_argument("the stride of axis ", axis, " reaches too far to address");
    }
  }
  Layout layout = sdk::packed_layout(dtype, extents);
  layout.alignment = 0;
  if (strides) std::copy_n(strides, rank, layout.strides);
  return layout;
}

uint32_t natural_alignment(oprack_dtype dtype, bool is_on_cpu) {
  const uint32_t bytes = (is_on_cpu ? sdk::real_dtype(dtype) : dtype).bits / 8;
  return uint32_t{1} << std::countr_zero(bytes);
}

ByteRange byte_range(const Layout& layout) {
  const int64_t size = sdk::size_of(layout.dtype);
  ByteRange range{0, size};
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.shape[axis] == 0) return {};
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis] * size;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool may_repeat_elements(const Layout& layout) {
  int64_t reach = 0;
  for (const int axis : AxesByStride(layout)) {
    if (std::abs(layout.strides[axis]) <= reach) return sdk::element_count(layout) > 0;
    reach += std::abs(layout.strides[axis]) * (layout.shape[axis] - 1);
  }
  return false;
}

bool is_dense(const Layout& layout) {
  return !may_repeat_elements(layout) &&
         byte_range(layout).size() == sdk::element_count(layout) * sdk::size_of(layout.dtype);
}

bool has_same_offsets(const Layout& a, const Layout& b) {
  if (a.rank != b.rank || sdk::size_of(a.dtype) != sdk::size_of(b.dtype)) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis] ||
        (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis])) {
      return false;
    }
  }
  return true;
}

Layout dense_like(const Layout& layout) {
  Layout dense = layout;
  int64_t step = 1;
  for (const int axis : AxesByStride(layout)) {
    dense.strides[axis] = step;
    step *= layout.shape[axis];
  }
  return dense;
}

bool may_share_bytes(const Layout& a, const void* a_data, const Layout& b, const void* b_data) {
  const ByteRange a_range = byte_range(a);
  const ByteRange b_range = byte_range(b);
  if (a_range.size() == 0 || b_range.size() == 0) return false;
  const auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(b_data) -
                                             reinterpret_cast<uintptr_t>(a_data));
  if (distance + b_range.end <= a_range.begin || a_range.end <= distance + b_range.begin) {
    return false;
  }
  // They overlap if an offset up from a's lowest byte meets an offset down from b's highest byte.
  BoundedSum sum;
  for (const Layout* layout : {&a, &b}) {
    const int64_t size = sdk::size_of(layout->dtype);
    sum.add(1, size - 1);
    for (int axis = 0; axis < layout->rank; ++axis) {
      sum.add(std::abs(layout->strides[axis]) * size, layout->shape[axis] - 1);
    }
  }
  return sum.can_make(distance + b_range.end - 1 - a_range.begin);
}

std::string layout_text(const Layout& layout) {
  return sdk::concat(layout.dtype, " ", layout.rank == 0 ? "scalar" : sdk::shape_text(layout));
}

}  // namespace oprack::core
