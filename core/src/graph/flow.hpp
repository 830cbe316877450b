// A sorted graph whose constants are on the device that will run it.
#pragma once

#include "graph/sorted_graph.hpp"

namespace oprack::core::graph {

class Flow : public SortedGraph {
 public:
  Flow(const Graph& graph, Device& target);

  uint64_t constant_bytes() const;

  Device& device;
};

}  // namespace oprack::core::graph
