// Reverse-mode differentiation of a graph. oprack/gradient.h gives the rules.
#pragma once

#include "graph/graph.hpp"
#include "oprack/gradient.h"

namespace oprack::core::graph {

Graph gradient_of(const Graph& graph, const oprack_gradient_request& request);

}  // namespace oprack::core::graph
