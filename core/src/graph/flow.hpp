// A graph with its names resolved and its steps in topological order. It does not depend on shapes.
#pragma once

#include "graph/graph.hpp"

namespace oprack::core::graph {

inline constexpr int none = -1;

struct FlowStep : Step {
  std::vector<int> reads = {};  // a value for each input; `none` if it is left out
  std::vector<int> writes = {};
  bool is_needed = false;  // some output depends on it
};

// A value is the number of a tensor. The constants come first, then the steps' results, then the
// inputs.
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
  std::string summary;
  Options options;
  std::vector<FlowStep> steps;      // in topological order
  std::vector<std::string> names;   // by value
  std::vector<Constant> constants;  // by value, and on the device
  std::vector<int> inputs;
  std::vector<int> outputs;  // each is the result of a step that is not a view
  std::vector<std::string> parameters;

 private:
  int add_value(const std::string& name, int maker);
  void name_results();
  void declare_inputs(const std::map<std::string, Port>& declared);
  void name_inputs();
  void name_outputs(const std::map<std::string, Port>& wanted);
  void sort_steps();
  [[noreturn]] void refuse_cycle(const std::vector<int>& unmet) const;
  void mark_needed();

  bool are_inputs_declared_;
  std::map<std::string, int> values_;
  std::map<std::string, int, std::less<>> parameter_indices_;
  std::vector<int> makers_;  // by value: the producing step, as numbered before sorting
};

}  // namespace oprack::core::graph
