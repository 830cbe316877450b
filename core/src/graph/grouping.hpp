// Decides which nodes share a launch, and joins their programs.
#pragma once

#include "graph/nodes.hpp"
#include "oprack/sdk/program.hpp"

namespace oprack::core::graph {

// Nodes, in ascending order.
using Members = std::vector<int>;

// Every node that is not idle is in one group, and each group comes after those that feed it.
// Also gives each fusable node that stays apart its reason.
std::vector<Members> group_nodes(Dataflow& dataflow);

// What a group reads from memory and writes to it.
struct Boundary {
  std::vector<Place> reads;
  std::vector<Place> writes;
};

Boundary boundary_of(const Dataflow& dataflow, const Members& members);

// Its scalars are those of each member in turn. It points into the nodes.
sdk::Program joined_program(const Dataflow& dataflow, const Members& members,
                            const Boundary& boundary);

}  // namespace oprack::core::graph
