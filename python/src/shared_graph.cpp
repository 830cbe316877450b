// Builds graphs from traces and files, and lends out their compiled forms.
#include "shared_graph.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "callable.hpp"
#include "oprack/io.h"

namespace oprack::python {
namespace {

constexpr size_t most_idle_runners = 16;

SharedGraph* from_steps(nb::handle steps, nb::handle constants, nb::handle outputs,
                        const char* options) {
  Graph graph(runtime());
  graph.options(options);
  for (const Attribute& constant : attributes_in(constants)) {
    graph.constant(constant.name,
                   Tensor::make(oprack_tensor_parse, cpu(), constant.value.text, nullptr));
  }
  for (const nb::handle step : steps) {
    graph.step(nb::cast<const char*>(step.attr("op")), texts_in(step.attr("inputs")),
               texts_in(step.attr("outputs")), attributes_in(step.attr("attributes")));
  }
  for (const char* name : texts_in(outputs)) graph.output(name);
  return new SharedGraph(std::move(graph));
}

SharedGraph* from_file(const nb::bytes& path) {
  return new SharedGraph(Graph(runtime(), path_in(path)));
}

}  // namespace

std::vector<const char*> texts_in(nb::handle strings) {
  std::vector<const char*> texts;
  for (const nb::handle text : strings) texts.push_back(nb::cast<const char*>(text));
  return texts;
}

std::vector<Attribute> attributes_in(nb::handle texts_by_name) {
  std::vector<Attribute> attributes;
  for (const auto& [name, text] : nb::cast<nb::dict>(texts_by_name)) {
    attributes.emplace_back(nb::cast<const char*>(name), nb::cast<const char*>(text));
  }
  return attributes;
}

SharedGraph::Runner::Runner(const Graph& graph, Device on, void* native)
    : device(on),
      stream(native),
      compiled(graph, on),
      inputs(compiled.names().input_count),
      outputs(compiled.names().output_count) {}

SharedGraph::SharedGraph(Graph graph) : graph_(std::move(graph)) {
  const oprack_graph_names& names =
      idle_.emplace_back(graph_, Device(cpu()), nullptr).compiled.names();
  input_names_.assign(names.inputs, names.inputs + names.input_count);
  output_names_.assign(names.outputs, names.outputs + names.output_count);
  parameter_names_.assign(names.parameters, names.parameters + names.parameter_count);
}

SharedGraph::Loan::Loan(SharedGraph& graph, Device device, const Stream* stream)
    : idle_(graph.idle_) {
  void* native = stream ? stream->native() : nullptr;
  const auto found = std::ranges::find_if(idle_, [&](const Runner& runner) {
    return runner.device == device && runner.stream == native;
  });
  if (found != idle_.end()) {
    lent_.splice(lent_.end(), idle_, found);
    return;
  }
  const WithoutGil unlocked;
  lent_.emplace_back(graph.graph_, device, native);
}

SharedGraph::Loan::~Loan() {
  idle_.splice(idle_.begin(), lent_);
  if (idle_.size() > most_idle_runners) lent_.splice(lent_.end(), idle_, std::prev(idle_.end()));
}

void define_graphs(nb::module_& module) {
  nb::class_<SharedGraph>(module, "Graph")
      .def_static("from_steps", from_steps, nb::rv_policy::take_ownership)
      .def_static("from_file", from_file, nb::rv_policy::take_ownership)
      .def_prop_ro("inputs", &SharedGraph::input_names)
      .def_prop_ro("outputs", &SharedGraph::output_names)
      .def_prop_ro("parameters", &SharedGraph::parameter_names);
}

}  // namespace oprack::python
