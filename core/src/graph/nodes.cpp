// Binds a graph's steps to the layouts of one call.
//
// The first pass infers every layout in topological order and records where each tensor lives; a
// view only narrows the place of its input. The second pass gives each step that must run a
// pointwise program, which can fuse, or else a plan of its own.
#include "graph/nodes.hpp"

#include "dispatch/call_rules.hpp"
#include "dispatch/planner.hpp"
#include "graph/view_steps.hpp"
#include "io/tensor_text.hpp"

namespace oprack::core::graph {
namespace {

using Kind = Storage::Kind;

Layout without_unit_axes(const Layout& given) {
  Layout layout = given;
  layout.rank = 0;
  for (int axis = 0; axis < given.rank; ++axis) {
    if (given.shape[axis] == 1) continue;
    layout.shape[layout.rank] = given.shape[axis];
    layout.strides[layout.rank++] = given.strides[axis];
  }
  return layout;
}

class Binder {
 public:
  Binder(const Flow& flow, const Signature& signature)
      : flow_(flow),
        signature_(signature),
        values_(flow.names.size()),
        output_indices_(flow.names.size(), none) {
    for (int index = 0; index < std::ssize(flow.outputs); ++index) {
      output_indices_[flow.outputs[index]] = index;
    }
    for (int value = 0; value < std::ssize(flow.constants); ++value) {
      values_[value] = add_constant(value, flow.constants[value].tensor);
    }
    for (int index = 0; index < std::ssize(flow.inputs); ++index) {
      const int value = flow.inputs[index];
      values_[value] = add_storage(
          {Kind::input, flow.names[value], signature.inputs[index]->value.layout, index});
    }
  }

  Dataflow run() && {
    for (const FlowStep& step : flow_.steps) step.explaining([&] { add_node(step); });
    for (int index = 0; index < std::ssize(made_.nodes); ++index) {
      Node& node = made_.nodes[index];
      if (node.is_idle) continue;
      node.step->explaining([&] { choose_kernel(node); });
      for (const Place& read : node.reads) {
        if (read.storage != none) made_.storages[read.storage].readers.push_back(index);
      }
    }
    return std::move(made_);
  }

 private:
  struct Conversion {
    Tensor tensor;
    Place place;
  };

  Place add_storage(Storage storage) {
    made_.storages.push_back(std::move(storage));
    return {static_cast<int>(made_.storages.size()) - 1, 0, made_.storages.back().layout};
  }

  Place add_constant(int value, const Tensor& tensor) {
    return add_storage({Kind::constant, flow_.names[value], tensor.layout, none, tensor.data});
  }

  bool is_constant(int value) const { return value != none && value < std::ssize(flow_.constants); }
  oprack_call_input form_of(int value) const {
    if (value == none) return {OPRACK_INPUT_ABSENT, {}};
    return {is_constant(value) ? flow_.constants[value].form : OPRACK_INPUT_TENSOR,
            values_[value].layout.dtype};
  }

  // The dtype in which a step reads one of its inputs, which only a literal can change.
  oprack_dtype dtype_as_read(const FlowStep& step, size_t input) const {
    const oprack_call_input own = form_of(step.reads[input]);
    if (own.form == OPRACK_INPUT_TENSOR) return own.dtype;
    std::vector<oprack_call_input> forms(step.reads.size());
    std::ranges::transform(step.reads, forms.begin(), [&](int value) { return form_of(value); });
    return number_dtype(&step.schema().raw, forms, input);
  }

  // A literal is read once for each dtype, however many steps use it.
  const Conversion& converted(int value, oprack_dtype dtype) {
    for (auto [known, end] = conversions_.equal_range(value); known != end; ++known) {
      if (known->second.tensor.layout.dtype == dtype) return known->second;
    }
    const Tensor tensor = at_place("the constant " + flow_.names[value], [&] {
      const oprack_parse_options options{sizeof options, dtype, 0, 0, nullptr};
      return io::tensor_from_text(flow_.device, flow_.constants[value].literal, options);
    });
    return conversions_.emplace(value, Conversion{tensor, add_constant(value, tensor)})->second;
  }

  void add_read(Node& node, size_t input) {
    const int value = node.step->reads[input];
    Place& read = node.reads.emplace_back(value == none ? Place() : values_[value]);
    std::optional<Tensor>& constant = node.constants.emplace_back();
    if (value == none) return;
    if (is_constant(value)) constant = flow_.constants[value].tensor;
    if (const oprack_dtype dtype = dtype_as_read(*node.step, input); dtype != read.layout.dtype) {
      const Conversion& conversion = converted(value, dtype);
      constant = conversion.tensor;
      read = conversion.place;
    }
    node.call.inputs[input] = read.layout;
  }

  void add_write(Node& node, int value, const Layout& layout) {
    const int index = output_indices_[value];
    values_[value] =
        add_storage({index == none ? Kind::intermediate : Kind::output, flow_.names[value], layout,
                     index, nullptr, static_cast<int>(made_.nodes.size()) - 1});
    node.writes.push_back(values_[value]);
    node.results.push_back(layout);
  }

  void add_node(const FlowStep& step) {
    made_.nodes.push_back({&step, step.call});
    Node& node = made_.nodes.back();
    for (size_t input = 0; input < step.reads.size(); ++input) add_read(node, input);
    for (const Step::Parameter& parameter : step.parameters) {
      const AttributeRule& rule = step.schema().attributes[parameter.attribute];
      if (rule.scalar_index >= 0) continue;
      node.call.set_attribute(rule.raw.name,
                              *signature_.parameters[flow_.parameter_index(parameter.name)]);
    }
    for (size_t output = 0; output < step.writes.size(); ++output) {
      const int index = output_indices_[step.writes[output]];
      if (index == none || !signature_.outputs[index]) continue;
      node.call.outputs[output] = signature_.outputs[index]->value.layout;
    }

    if (is_view(step.schema())) return bind_view(node);
    &step.schema() == &copy_schema() ? bind_copy(node) : bind_operator(node);
    if (!step.is_needed) {
      node.reason = "no output depends on it";
    } else if (bytes_in(node.writes) == 0) {
      node.reason = "its results are empty";
    }
    node.is_idle = !node.reason.empty();
  }

  void bind_view(Node& node) {
    const View view = apply_view(node.call);
    const Place& whole = node.reads.front();
    values_[node.step->writes.front()] = {whole.storage, whole.offset + view.offset, view.layout};
    node.results.push_back(view.layout);
    node.is_idle = true;
    node.reason = "a view copies nothing";
  }

  void bind_copy(Node& node) {
    const Layout& from = node.reads.front().layout;
    Layout to =
        node.call.outputs.front().value_or(sdk::packed_layout(from.dtype, sdk::shape_of(from)));
    to.alignment = from.alignment;
    const std::string& name = node.step->outputs.front();
    if (to.dtype != from.dtype || !std::ranges::equal(sdk::shape_of(to), sdk::shape_of(from))) {
      sdk::invalid_argument(name, " must be ", layout_text(from), ", but is ", layout_text(to));
    }
    if (may_repeat_elements(to)) {
      sdk::invalid_argument(name, " repeats elements, so it cannot be written");
    }
    add_write(node, node.step->writes.front(), to);
  }

  void bind_operator(Node& node) {
    node.binding = std::make_unique<Binding>(bind(node.call, flow_.device.is_cpu()));
    const Schema& schema = node.step->schema();
    for (const auto& [name, value] : node.step->attributes) {
      // A parameter's value is checked at each run.
      if (sdk::or_empty(value.view().text).starts_with('$')) continue;
      check_attribute_text(schema.attributes[schema.attribute_index(name)].raw, value.view(),
                           node.binding->output(0).dtype);
    }
    for (size_t output = 0; output < node.step->writes.size(); ++output) {
      add_write(node, node.step->writes[output], node.binding->output(output));
    }
  }

  // Empty if the step may fuse.
  std::string reason_to_stand_alone(const FlowStep& step) const {
    const auto value = [&](Option option) { return step.options.value(option, flow_.options); };
    if (value(Option::fusion) == 0) return "it has fusion=0";
    if (value(Option::debug_sync_all) == 1) return "it has debug-sync-all=1";
    if (value(Option::profiling) == 1) return "it has profiling=1";
    return engine_ ? "" : flow_.device.name() + " does not fuse kernels";
  }

  void choose_kernel(Node& node) const {
    node.reason = reason_to_stand_alone(*node.step);
    node.may_fuse = node.reason.empty();
    if (!node.binding) return choose_copy(node);
    const bool wants_program = engine_ && node.step->options.value(Option::fusion, flow_.options);
    if (auto found = wants_program ? find_fusable(*flow_.registry, flow_.device, *node.binding)
                                   : std::nullopt) {
      node.kernel = found->name;
      node.program_checks = std::make_unique<LaunchChecks>(*node.binding, found->kernel);
      return take_program(node, std::move(found->program));
    }
    node.plan = make_plan(*flow_.registry, flow_.device, node.call, {});
    node.kernel = node.plan->kernel_name();
    if (std::exchange(node.may_fuse, false)) node.reason = "its kernel has no fusable form";
  }

  void choose_copy(Node& node) const {
    const Layout& from = node.reads.front().layout;
    const Layout& to = node.writes.front().layout;
    node.kernel = "copy";
    if (engine_) return take_program(node, {{from}, {to}, {}, {0}, {from.dtype}});
    if (has_same_offsets(from, to) && is_dense(to)) return;
    sdk::unsupported("the output ", node.step->outputs.front(), " is a strided view, which ",
                     flow_.device.name(), " cannot copy; let an operator make the output from it");
  }

  static void take_program(Node& node, sdk::CheckedProgram program) {
    std::erase_if(node.reads, [](const Place& read) { return read.storage == none; });
    bool fits =
        program.inputs.size() <= node.reads.size() && program.outputs.size() == node.writes.size();
    for (const sdk::CheckedStep& step : program.steps) {
      fits &= step.subkernel.scalar_count <= node.step->schema().scalar_count - step.first_scalar;
    }
    if (!fits) {
      sdk::fail(OPRACK_PACK_ERROR, "the program of ", node.kernel,
                " does not match the call's operands and scalars");
    }
    node.reads.resize(program.inputs.size());
    for (size_t i = 0; i < node.reads.size(); ++i) {
      node.reads[i].layout = without_unit_axes(program.inputs[i]);
    }
    for (size_t i = 0; i < node.writes.size(); ++i) {
      node.writes[i].layout = without_unit_axes(program.outputs[i]);
    }
    node.program = std::move(program);
  }

  const Flow& flow_;
  const Signature& signature_;
  const oprack_pointwise* const engine_ = engine_of(flow_.device);
  std::vector<Place> values_;
  std::vector<int> output_indices_;             // by value
  std::multimap<int, Conversion> conversions_;  // by value
  Dataflow made_;
};

}  // namespace

Dataflow bind_steps(const Flow& flow, const Signature& signature) {
  return Binder(flow, signature).run();
}

const oprack_pointwise* engine_of(const Device& device) {
  return static_cast<const oprack_pointwise*>(device.extension(OPRACK_POINTWISE_EXTENSION));
}

uint64_t bytes_in(std::span<const Place> places) {
  uint64_t total = 0;
  for (auto place = places.begin(); place != places.end(); ++place) {
    const auto is_same = [&](const Place& earlier) { return earlier.is(*place); };
    if (place->storage == none || std::any_of(places.begin(), place, is_same)) continue;
    const Layout& layout = place->layout;
    uint64_t bytes = sdk::size_of(layout.dtype);
    for (int axis = 0; axis < layout.rank; ++axis) {
      if (layout.strides[axis] != 0 || layout.shape[axis] == 0) bytes *= layout.shape[axis];
    }
    total += bytes;
  }
  return total;
}

}  // namespace oprack::core::graph
