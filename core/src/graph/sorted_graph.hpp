// A graph with its names resolved and its steps in topological order. It does not depend on shapes.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace oprack::core::graph {

inline constexpr int none = -1;

struct SortedStep : Step {
  std::vector<int> reads = {};  // a value for each input; `none` if it is left out
  std::vector<int> writes = {};
  bool is_needed = false;  // some output depends on it
};

// A value is the number of a tensor. The constants come first, then the steps' results, then the
// inputs.
class SortedGraph {
 public:
  // Throws for a cycle, an unknown name or a name that is made twice.
  explicit SortedGraph(const Graph& graph);

  bool is_constant(int value) const { return value != none && value < std::ssize(constants); }
  // Returns `none` if no tensor has that name.
  int find(const std::string& name) const;
  // The dtype in which a step reads one of its inputs, which only a literal can change.
  oprack_dtype dtype_as_read(const SortedStep& step, size_t input,
                             const std::function<oprack_dtype(int value)>& dtype_of) const;
  // Reads a constant that is a literal, in the dtype that a step gives it.
  Tensor literal_as(int value, oprack_dtype dtype, Device& device) const;

  int parameter_index(std::string_view name) const;
  [[noreturn]] void refuse_missing_input(int index) const;
  [[noreturn]] void refuse_missing_parameter(int index) const;
  // For messages about the whole graph.
  std::string title() const { return file.empty() ? "the graph" : file; }

  std::shared_ptr<const Registry> registry;
  std::string file;
  std::string summary;
  Options options;
  std::vector<SortedStep> steps;    // in topological order
  std::vector<std::string> names;   // by value
  std::vector<Constant> constants;  // by value
  std::vector<int> inputs;
  std::vector<int> outputs;  // each is the result of a step that is not a view
  std::vector<std::string> parameters;
  std::vector<bool> is_needed;  // by value: some output depends on it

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
