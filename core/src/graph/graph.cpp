// Checks each part of a graph as it is added.
#include "graph/graph.hpp"

#include "base/checks.hpp"
#include "device/context.hpp"
#include "dispatch/call_rules.hpp"
#include "graph/view_steps.hpp"

namespace oprack::core::graph {
namespace {

constexpr size_t most_steps = 16'384;
constexpr size_t most_constants = 16'384;
constexpr size_t most_ports = 65'536;

void check_room(size_t count, size_t most, const char* what) {
  if (count == most) sdk::unsupported("a graph has at most ", most, " ", what);
}

// Names are restricted so that each can be typed as NAME=VALUE on a command line.
std::string checked_name(const char* given, const char* what) {
  const std::string_view name = sdk::or_empty(given);
  const auto is_allowed = [](char c) {
    const char letter = sdk::lower_case(c);
    return (letter >= 'a' && letter <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-' ||
           static_cast<unsigned char>(c) >= 0x80;
  };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, is_allowed)) {
    sdk::invalid_argument("'", name, "' cannot name ", what,
                          ", as a name is letters, digits, _ and -");
  }
  return std::string(name);
}

void read_operands(Step& step, const oprack_graph_step& given) {
  const Schema& schema = step.schema();
  Call::check_counts(schema, given.input_count, given.output_count);
  for (const char* name : required_list(given.inputs, given.input_count, "inputs")) {
    step.inputs.push_back(sdk::or_empty(name).empty() ? "" : checked_name(name, "an input"));
  }
  step.inputs.resize(schema.inputs.size());
  for (const char* name : required_list(given.outputs, given.output_count, "outputs")) {
    step.outputs.push_back(sdk::or_empty(name).empty() ? "" : checked_name(name, "an output"));
  }
  if (std::ranges::all_of(step.outputs, &std::string::empty)) {
    sdk::invalid_argument("it needs a name for at least one output");
  }
  step.outputs.resize(schema.outputs.size());
}

bool has_attribute(const Step& step, std::string_view name) {
  return std::ranges::any_of(step.attributes, [&](const auto& set) { return set.first == name; });
}

void read_attribute(Step& step, const oprack_named_value& given) {
  const int index = step.schema().attribute_index(sdk::or_empty(given.name));
  if (has_attribute(step, given.name)) sdk::invalid_argument(given.name, " is given twice");
  if (given.value.kind == OPRACK_KIND_STRING && sdk::or_empty(given.value.text).starts_with('$')) {
    step.parameters.push_back({index, checked_name(given.value.text + 1, "a parameter")});
  } else {
    step.call.set_attribute(given.name, given.value);
  }
  step.attributes.emplace_back(given.name, GivenValue(given.value));
}

GivenArguments given_arguments(const Step& step) {
  GivenArguments given;
  for (size_t i = 0; i < step.inputs.size(); ++i)
    given.inputs |= uint32_t{!step.inputs[i].empty()} << i;
  for (const auto& [name, value] : step.attributes) {
    given.attributes |= 1U << step.schema().attribute_index(name);
  }
  return given;
}

// `kind` is "input" or "output".
void add_port(std::map<std::string, Port>& ports, const std::string& kind, const char* name,
              const std::string& line) {
  at_place(line, [&] {
    check_room(ports.size(), most_ports, (kind + "s").c_str());
    const Port port{static_cast<int>(ports.size()), line};
    if (!ports.emplace(checked_name(name, ("an " + kind).c_str()), port).second) {
      sdk::invalid_argument("the ", kind, " ", name, " is listed twice");
    }
  });
}

}  // namespace

const Schema& step_schema(Context& context, const Registry& registry, std::string_view op) {
  const Schema* view = find_view(op);
  return view ? *view : context.libraries.schema(registry, op);
}

Graph::Graph(Context& owner) : Graph(owner, owner.registry()) {}

Graph::Graph(Context& owner, std::shared_ptr<const Registry> scan)
    : context(owner), registry(std::move(scan)) {}

void Graph::add_step(const oprack_graph_step& given, const std::string& line) {
  const int number = static_cast<int>(steps.size()) + 1;
  const std::string place = sdk::concat(line, line.empty() ? "" : ", ", "step ", number);
  const Schema* schema = at_place(place, [&] {
    if (!is_derived) check_room(steps.size(), most_steps, "steps");
    return &step_schema(context, *registry, required(given.op, "op"));
  });

  Step step{number, place, Call(*schema)};
  step.explaining([&] {
    read_operands(step, given);
    for (const auto& each : required_list(given.attributes, given.attribute_count, "attributes")) {
      read_attribute(step, each);
    }
    check_arguments(step.schema().raw, given_arguments(step), OPRACK_INVALID_ARGUMENT);
    step.options_text = sdk::or_empty(given.options);
    step.options.set(step.options_text);
  });
  steps.push_back(std::move(step));
}

void Graph::add_constant(const char* name, Constant constant) {
  if (!is_derived) check_room(constants.size(), most_constants, "constants");
  if (&constant.tensor.device->context() != &context) {
    sdk::invalid_argument("the constant ", sdk::or_empty(name), " belongs to another runtime");
  }
  if (!constants.emplace(checked_name(name, "a constant"), std::move(constant)).second) {
    sdk::invalid_argument("the constant ", name, " is given twice");
  }
}

void Graph::add_input(const char* name, const std::string& line) {
  add_port(inputs, "input", name, line);
}

void Graph::add_output(const char* name, const std::string& line) {
  add_port(outputs, "output", name, line);
}

}  // namespace oprack::core::graph
