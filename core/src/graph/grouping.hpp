// Decides which nodes share a launch, and joins their programs.
#pragma once

#include "graph/nodes.hpp"
#include "oprack/sdk/program.hpp"

namespace oprack::core::graph {

// Nodes, in ascending order.
using Members = std::vector<int>;

// Returns the groups in topological order; every node that is not idle is in exactly one. Also
// records why each fusable node that stays apart does so.
std::vector<Members> group_nodes(Dataflow& dataflow);

// What a group reads from memory and writes to it.
struct Boundary {
  std::vector<Place> reads;
  std::vector<Place> writes;
};

Boundary boundary_of(const Dataflow& dataflow, const Members& members);

// Concatenates the members' programs, and their scalars. The result points into the nodes.
sdk::Program joined_program(const Dataflow& dataflow, const Members& members,
                            const Boundary& boundary);

}  // namespace oprack::core::graph
