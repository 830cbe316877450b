// A graph with its names resolved and its steps in order. It does not yet depend on any shape.
#pragma once

#include "graph/graph.hpp"

namespace oprack::core::graph {

inline constexpr int none = -1;

struct FlowStep : Step {
  std::vector<int> reads = {};  // values, by input; `none` if left out
  std::vector<int> writes = {};
  bool is_needed = false;  // some output depends on it
};

// Values are numbered: the constants and the steps' results, then the inputs.
class Flow {
 public:
  // Throws for a cycle, an unknown name or a name that is made twice.
  Flow(const Graph& graph, Device& target);

  int parameter_index(std::string_view name) const;
  [[noreturn]] void refuse_missing_input(int index) const;
  [[noreturn]] void refuse_missing_parameter(int index) const;
  // For messages about the whole graph.
  std::string title() const { return file.empty() ? "the graph" : file; }

  Device& device;
  std::shared_ptr<const Registry> registry;
  std::string file;
  Options options;
  std::vector<FlowStep> steps;      // each after those that feed it
  std::vector<std::string> names;   // by value
  std::vector<Constant> constants;  // by value, and on the device
  std::vector<int> inputs;
  std::vector<int> outputs;  // each is the result of a step that is no view
  std::vector<std::string> parameters;

 private:
  int add_value(const std::string& name, int maker);
  void name_results();
  void name_inputs();
  void name_outputs(const std::map<std::string, Output>& wanted);
  void sort_steps();
  [[noreturn]] void refuse_cycle(const std::vector<int>& unmet) const;
  void mark_needed();

  std::map<std::string, int> values_;
  std::map<std::string, int, std::less<>> parameter_indices_;
  std::vector<int> makers_;  // by value: the step, as numbered before sorting
};

}  // namespace oprack::core::graph
