// The shape rules that a schema states as data: named axes, broadcasting and mode labels.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

struct Shapes {
  std::vector<std::optional<Layout>> inputs;  // lined up with the loop
  std::vector<Layout> outputs;                // rank and extents alone; -1 where they are open
};

Shapes match_shapes(const Call& call);

}  // namespace oprack::core
