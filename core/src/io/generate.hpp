// Tensors of random or constant values.
#pragma once

#include "io/number.hpp"
#include "io/staging.hpp"

namespace oprack::io {

enum class Pattern { uniform, normal, zeros, ones, identity };

struct Recipe {
  Pattern pattern = Pattern::zeros;
  ArrayType type;  // its order changes the strides, not the values
  // The range of uniform values. Normal ones are clipped to whichever bound is given.
  std::optional<Number> low = {};
  std::optional<Number> high = {};
  std::optional<Number> diagonal = {};  // added to that of the last two axes; it must fit the dtype
  uint64_t seed = 0;
  uint64_t sequence = 0;
};

Tensor generate(Device device, const Recipe& recipe);

}  // namespace oprack::io
