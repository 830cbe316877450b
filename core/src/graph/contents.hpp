// Presents a graph and its steps to a host, in the structs of the C API.
#pragma once

#include "graph/graph.hpp"

namespace oprack::core::graph {

std::vector<const char*> texts_of(const std::vector<std::string>& strings);

template <class Items>
int32_t count_of(const Items& items) {
  return static_cast<int32_t>(items.size());
}

// The step must outlive the view.
class StepView : public oprack_graph_step {
 public:
  explicit StepView(const Step& step);
  StepView(const StepView&) = delete;
  StepView& operator=(const StepView&) = delete;

 private:
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<oprack_named_value> attributes_;
};

const oprack_graph_contents* read_contents(const Graph& graph);
void release_contents(const oprack_graph_contents* contents);

}  // namespace oprack::core::graph
