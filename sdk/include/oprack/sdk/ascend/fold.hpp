// Reductions as balanced trees of elementwise operators. CANN's own reductions lack some dtypes,
// and do not document their order of summation, so they give no error bound.
#pragma once

#include <bit>

#include "oprack/sdk/ascend/convert.hpp"

namespace oprack::sdk::ascend {

// An associative operation, such as `sum`, `multiply` or `maximum`.
using Join = void (*)(Queue&, const Array& out, const Array& x, const Array& y);

inline void sum(Queue& queue, const Array& out, const Array& x, const Array& y) {
  add(queue, out, x, y);
}

// Reduces a packed array along its first axis, overwriting it. Returns a view of the result.
inline Array fold_in_place(Queue& queue, const Array& x, Join join) {
  for (int64_t length = x.shape[0]; length > 1; length -= length / 2) {
    const Array front = slice(x, 0, 0, length / 2);
    join(queue, front, front, slice(x, 0, length - length / 2, length / 2));
  }
  return slice(x, 0, 0, 1);
}

// The inputs of a block of reductions. Each result reduces one group of elements from each operand.
class Groups {
 public:
  // Computes the terms to reduce. It receives a copy of a piece of each operand, in the compute
  // dtype and with the axes [position in the group, result]. It returns an array of that shape,
  // which the reduction overwrites. If a group has one axis, the piece starts at position `first`.
  using Terms = std::function<Array(const Arrays& pieces, int64_t first)>;

  // The first `rank` axes of each operand run over the elements of a group.
  Groups(Arrays operands, int rank) : operands_(std::move(operands)), rank_(rank) {}

  int64_t length() const { return element_count(operands_[0], operands_[0].rank - rank_); }

  // Writes a flat array with one element for each group. An empty group gives `if_empty`.
  void fold(Queue& queue, const Array& out, Join join, const Terms& terms, int64_t if_empty = 0,
            int64_t first = 0) const {
    if (length() == 0) return queue.fill(out, whole(if_empty));
    const Queue::Scope scope(queue);
    if (length() == 1 || length() * out.count() <= block_elements) {
      Arrays pieces = operands_;
      for (Array& x : pieces) {
        x = reshaped(copy_of(queue, x, compute_dtype(x.dtype)), {length(), out.count()});
      }
      return copy(queue, out, flat(fold_in_place(queue, terms(pieces, first), join)));
    }
    const int64_t* shape = operands_[0].shape;
    const auto axis = static_cast<int>(std::max_element(shape, shape + rank_) - shape);
    const auto half = static_cast<int64_t>(std::bit_floor<uint64_t>(shape[axis] - 1));
    const Array rest = queue.temporary(out);
    part(axis, 0, half).fold(queue, out, join, terms, if_empty, first);
    if (!queue.planning() || 2 * half != shape[axis]) {
      part(axis, half, half).fold(queue, rest, join, terms, if_empty, first + half);
    }
    join(queue, out, out, rest);
  }

 private:
  Groups part(int axis, int64_t start, int64_t count) const {
    Groups result = *this;
    for (Array& x : result.operands_) x = slice(x, axis, start, count);
    return result;
  }

  Arrays operands_;
  int rank_;
};

// Calls `body` for one block of the output at a time, to write a flat array of the compute dtype.
// Each operand has the axes of `output`, followed by the axes to reduce. While planning, `body`
// sees only one block of each shape.
inline void for_each_groups(Queue& queue, const Array& output, const Arrays& operands,
                            const std::function<void(const Array& out, const Groups&)>& body) {
  const int rank = operands[0].rank - output.rank;
  Arrays kept{output};
  for (const Array& x : operands) kept.emplace_back(x).rank = output.rank;
  const int64_t length = std::max<int64_t>(operands[0].count() / output.count(), 1);
  const Blocking blocking{.max_count = std::max<int64_t>(block_elements / length, 1)};
  for_each_block(queue, kept, blocking, [&](const Arrays& block, int64_t) {
    Arrays views;
    views.reserve(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      Array& view = views.emplace_back(leading(operands[i], rank));
      const Array& results = block[i + 1];
      view.address = results.address;
      view.rank = rank + (results.count() > 1 ? results.rank : 0);
      std::copy_n(results.shape, view.rank - rank, view.shape + rank);
      std::copy_n(results.strides, view.rank - rank, view.strides + rank);
    }
    store(queue, block[0], compute_dtype(output.dtype),
          [&](const Array& out) { body(flat(out), Groups(views, rank)); });
  });
}

}  // namespace oprack::sdk::ascend
