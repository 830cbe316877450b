// Describes a graph's plan in the form that the C API gives out.
#pragma once

#include "graph/player.hpp"

namespace oprack::core::graph {

const oprack_graph_report* make_report(std::shared_ptr<const Player> player);
void release_report(const oprack_graph_report* report);

}  // namespace oprack::core::graph
