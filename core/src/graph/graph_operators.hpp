// The operators that packs define by graph files. Each takes its schema from its graph.
#pragma once

#include <mutex>

#include "graph/sorted_graph.hpp"

namespace oprack::core::graph {

class GraphOperator;

class GraphOperators {
 public:
  explicit GraphOperators(Context& context) : context_(context) {}

  // Reads the graph on first use, which needs the schemas of all its steps. The result lives as
  // long as this object.
  const Schema& schema(const Schema& stub, const LibraryManifest& library);

 private:
  Context& context_;
  std::mutex mutex_;
  std::map<const Schema*, std::shared_ptr<const GraphOperator>> operators_;  // by stub
};

}  // namespace oprack::core::graph
