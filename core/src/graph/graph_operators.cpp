// A graph's inputs and outputs become the operator's, and its parameters become attributes.
#include "graph/graph_operators.hpp"

#include "device/context.hpp"
#include "dispatch/nesting.hpp"
#include "graph/builder.hpp"
#include "graph/contents.hpp"
#include "oprack/abi/compose.h"

namespace oprack::core::graph {
namespace {

template <class Item>
std::vector<const Item*> pointers_to(const std::vector<Item>& items) {
  std::vector<const Item*> pointers(items.size());
  std::ranges::transform(items, pointers.begin(), [](const Item& item) { return &item; });
  return pointers;
}

}  // namespace

class GraphOperator {
 public:
  GraphOperator(const Graph& graph, const Schema& stub)
      : context_(graph.context), graph_(graph), axes_(graph.axes) {
    check_axes();
    std::vector<oprack_operand> inputs;
    std::vector<oprack_operand> outputs;
    std::vector<oprack_attribute> attributes;
    const uint32_t omissible = graph_.outputs.size() > 1 ? OPRACK_ARGUMENT_OPTIONAL : 0;
    for (const int value : graph_.inputs) inputs.push_back(operand(value, 0));
    for (const int value : graph_.outputs) outputs.push_back(operand(value, omissible));
    for (const std::string& name : graph_.parameters) attributes.push_back(attribute(name));
    const auto input_pointers = pointers_to(inputs);
    const auto output_pointers = pointers_to(outputs);
    const auto attribute_pointers = pointers_to(attributes);

    oprack_schema raw = stub.raw;
    raw.summary = graph_.summary.c_str();
    raw.flags = OPRACK_SCHEMA_IS_GRAPH;
    raw.input_count = count_of(inputs);
    raw.output_count = count_of(outputs);
    raw.attribute_count = count_of(attributes);
    raw.inputs = input_pointers.data();
    raw.outputs = output_pointers.data();
    raw.attributes = attribute_pointers.data();
    schema_ = std::make_unique<Schema>(std::string(pack_of(stub.name)), &raw, stub.id);
    schema_->graph = &graph_;
    schema_->infer_by_steps = [this](const oprack_arguments& arguments, Layout* const* results) {
      infer(arguments, results);
    };
  }

  const Schema& schema() const { return *schema_; }

 private:
  void check_axes() const {
    for (const auto& entry : axes_) {
      const auto is_named = [&](int value) { return graph_.names[value] == entry.first; };
      if (std::ranges::none_of(graph_.inputs, is_named) &&
          std::ranges::none_of(graph_.outputs, is_named)) {
        sdk::invalid_argument(graph_.title(), ": axes names '", entry.first,
                              "', which is neither an input nor an output");
      }
    }
  }

  // A graph's names may hold `-` and begin with a digit, but a schema's may not.
  const char* argument_name(std::string name) {
    std::ranges::replace(name, '-', '_');
    return names_.emplace_back(is_plain_name(name) ? name : "x" + name).c_str();
  }

  oprack_operand operand(int value, uint32_t flags) {
    const auto axes = axes_.find(graph_.names[value]);
    return {sizeof(oprack_operand),
            flags,
            argument_name(graph_.names[value]),
            "",
            nullptr,
            axes == axes_.end() ? nullptr : axes->second.c_str(),
            nullptr,
            0,
            0};
  }

  // A parameter is like the first attribute that takes it. It is given at launch if all of them
  // are.
  oprack_attribute attribute(const std::string& name) {
    oprack_attribute made{};
    for (const SortedStep& step : graph_.steps) {
      for (const Step::Parameter& parameter : step.parameters) {
        if (parameter.name != name) continue;
        const oprack_attribute& use = step.schema().attributes[parameter.attribute].raw;
        if (!made.name) {
          made = {sizeof made,
                  OPRACK_ARGUMENT_AT_LAUNCH,
                  argument_name(name),
                  use.help,
                  nullptr,
                  use.choices,
                  use.kind,
                  0};
        }
        made.flags &= use.flags;
      }
    }
    return made;
  }

  void infer(const oprack_arguments& arguments, Layout* const* outputs) const {
    const Nesting nesting(*schema_, "inferred");
    Builder builder(context_, context_.registry());
    std::vector<int> inputs;
    for (const Layout* input : std::span(arguments.inputs, arguments.input_count)) {
      inputs.push_back(builder.add_input(*input));
    }
    Settings parameters;
    for (const AttributeRule& rule : schema_->attributes) {
      const oprack_value* value = arguments.attributes[parameters.size()];
      parameters.push_back({rule.raw.name, value ? AttributeValue(rule.raw, *value).text(rule.raw)
                                                 : sdk::concat("$", rule.raw.name)});
    }
    const std::vector<int> values = builder.import(graph_, inputs, parameters);
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Layout& made = builder.layout(values[graph_.outputs[i]]);
      Layout& output = *outputs[i];
      if (output.rank < 0) output = made;
      output.dtype = made.dtype;
      for (int back = 1; back <= std::min(output.rank, made.rank); ++back) {
        int64_t& extent = output.shape[output.rank - back];
        if (extent < 0) extent = made.shape[made.rank - back];
      }
    }
  }

  Context& context_;
  const SortedGraph graph_;
  const std::map<std::string, std::string> axes_;
  std::deque<std::string> names_;
  std::unique_ptr<Schema> schema_;
};

const Schema& GraphOperators::schema(const Schema& stub, const LibraryManifest& library) {
  std::unique_lock lock(mutex_);
  if (const auto known = operators_.find(&stub); known != operators_.end()) {
    return known->second->schema();
  }
  lock.unlock();  // the graph's steps may be graph operators too
  auto made = naming(stub, [&] {
    const Nesting nesting(stub, "read");
    const auto source = stub.extension<oprack_graph_source>(OPRACK_GRAPH_EXTENSION);
    const std::string path = library.file.parent_path() / sdk::or_empty(source.path);
    return std::make_shared<const GraphOperator>(read_graph_text(context_, source.text, path),
                                                 stub);
  });
  lock.lock();
  return operators_.emplace(&stub, std::move(made)).first->second->schema();
}

}  // namespace oprack::core::graph
