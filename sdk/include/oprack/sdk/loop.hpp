// The strided loop that several operands share, with its axes merged wherever the strides allow.
#pragma once

#include <array>
#include <cstdlib>
#include <vector>

#include "oprack/sdk/layout.hpp"

namespace oprack::sdk {

// Outermost axis first. Strides count elements.
struct Loop {
  using PerAxis = std::array<int64_t, OPRACK_MAX_RANK>;

  int rank = 0;
  PerAxis shape{};
  std::vector<PerAxis> strides;  // by operand

  int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
    return product;
  }

  // The offset, in elements, of iteration `index` in an operand.
  int64_t offset(size_t operand, int64_t index) const {
    int64_t sum = 0;
    for (int axis = rank - 1; axis > 0; --axis) {
      sum += index % shape[axis] * strides[operand][axis];
      index /= shape[axis];
    }
    return rank > 0 ? sum + index * strides[operand][0] : 0;
  }
};

enum class LoopOrder {
  row_major,     // iteration i is element i, as a batch index must be
  first_operand  // the order in which the first operand lies in memory
};

// Takes the first `rank` axes of the operands, drops those of extent 1 and merges neighbours.
inline Loop make_loop(std::span<const Layout* const> operands, int rank, LoopOrder order) {
  const Layout& first = *operands.front();
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (first.shape[axis] == 1) continue;
    auto place = axes.end();
    while (order == LoopOrder::first_operand && place != axes.begin() &&
           std::abs(first.strides[place[-1]]) < std::abs(first.strides[axis])) {
      --place;
    }
    axes.insert(place, axis);
  }

  Loop loop;
  loop.strides.resize(operands.size());
  for (const int axis : axes) {
    bool merges = loop.rank > 0;
    for (size_t i = 0; merges && i < operands.size(); ++i) {
      merges = loop.strides[i][loop.rank - 1] == operands[i]->strides[axis] * first.shape[axis];
    }
    if (!merges) loop.shape[loop.rank++] = 1;
    loop.shape[loop.rank - 1] *= first.shape[axis];
    for (size_t i = 0; i < operands.size(); ++i) {
      loop.strides[i][loop.rank - 1] = operands[i]->strides[axis];
    }
  }
  return loop;
}

}  // namespace oprack::sdk
