// A graph under construction, whose values are numbered and have known dtypes and shapes.
// Composites are expanded into one, and gradients are derived in one. finish() then keeps the steps
// that count.
#pragma once

#include <deque>

#include "graph/sorted_graph.hpp"

namespace oprack::core::graph {

// An attribute of a step, as text. The text "$name" stands for a parameter, which `map` transforms.
struct Setting {
  std::string name;
  std::string text;
  ScalarMap map = {};

  bool is_parameter() const { return text.starts_with('$'); }
  // This number after the function `next`, as the attribute `target`.
  Setting mapped(std::string target, const ScalarMap& next) const;
};
using Settings = std::vector<Setting>;

// The attributes that have values in the call.
Settings settings_of(const Call& call);

struct BuiltStep {
  Call call;                // with defaults and outputs, but with inputs that are not broadcast
  std::vector<int> inputs;  // as in the schema; `none` if left out
  std::vector<int> outputs;
  Settings settings;

  // The attribute as the step was given it, or else its default.
  Setting setting(std::string_view name) const;
};

struct NamedValue {
  std::string name;
  int value;
};

class Builder {
 public:
  Builder(Context& owner, std::shared_ptr<const Registry> scan)
      : context(owner), registry(std::move(scan)) {}

  int add_input(const Layout& layout) { return add_value(layout); }
  // Copies row-major elements. Equal constants are one value.
  int add_constant(const Layout& layout, const void* elements);
  // `outputs` may give the layouts of results whose shapes the inputs leave open.
  const BuiltStep& add_step(std::string_view op, std::vector<int> inputs, Settings settings,
                            const std::vector<std::optional<Layout>>& outputs = {});
  int add_view(std::string_view op, int input, Settings settings) {
    return add_step(op, {input}, std::move(settings)).outputs.front();
  }
  // Adds all of a graph's steps, and returns the value for each of that graph's values.
  std::vector<int> import(const SortedGraph& graph, std::span<const int> inputs,
                          std::span<const Setting> parameters);
  // Makes the finished graph read `replacement` wherever a step reads `value`.
  void replace(int value, int replacement) { replacements_[value] = replacement; }

  int value_count() const { return static_cast<int>(values_.size()); }
  const Layout& layout(int value) const { return values_[value].layout; }
  const std::deque<BuiltStep>& steps() const { return steps_; }

  // The graph that computes `outputs` from `inputs`. It declares the first `kept_inputs` of those
  // and any other that it reads. The names of its other tensors begin with `stem`.
  Graph finish(const std::vector<NamedValue>& inputs, size_t kept_inputs,
               const std::vector<NamedValue>& outputs, std::string stem);

  Context& context;
  const std::shared_ptr<const Registry> registry;

 private:
  struct Value {
    Layout layout;
    std::optional<Tensor> constant;
  };

  int add_value(const Layout& layout, std::optional<Tensor> constant = {});
  int resolved(int value) const;
  void emit(Graph& graph, const BuiltStep& step, const std::vector<std::string>& names,
            const std::vector<bool>& is_made) const;

  std::deque<Value> values_;
  std::deque<BuiltStep> steps_;           // in topological order
  std::map<std::string, int> constants_;  // by layout and bytes
  std::map<int, int> replacements_;
};

}  // namespace oprack::core::graph
