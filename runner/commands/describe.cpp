// oprack describe: an operator's arguments, gradient and kernels.
#include "call/abilities.hpp"
#include "call/arguments.hpp"
#include "call/composites.hpp"
#include "call/samples.hpp"
#include "terminal/json.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

struct KernelStatus {
  std::string name;
  std::string device;
  std::string passed_over;  // the reason, or empty
  bool is_chosen = false;
};

struct Description {
  const oprack_operator_info& op;
  const oprack_schema& schema;
  GradientSupport gradient;
  std::string composite_obstacle = {};  // on the CPU, and so on any device
  std::vector<KernelStatus> kernels = {};

  bool runs_as_steps() const { return is_composite(op) && composite_obstacle.empty(); }
  const char* gradient_source() const {
    if (gradient.inputs.empty()) return nullptr;
    return has_derivative_rule(op) ? "rule" : "steps";
  }
};

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

const char* kind_name(oprack_kind kind) {
  constexpr const char* names[] = {"integer", "real",         "complex", "enum",
                                   "string",  "integer_list", "dtype",   "modes"};
  return kind >= 1 && kind <= std::ssize(names) ? names[kind - 1] : "unknown";
}

std::string signature(const std::string& op, const oprack_schema& schema) {
  std::vector<std::string> inputs, attributes, outputs;
  for (const auto* input : items(schema.inputs, schema.input_count)) {
    inputs.push_back(sdk::concat(input->name, is_optional(input) ? "?" : ""));
  }
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    attributes.push_back(attribute->default_value
                             ? sdk::concat(attribute->name, "=", attribute->default_value)
                             : sdk::concat(attribute->name, is_optional(attribute) ? "?" : ""));
  }
  for (const auto* output : items(schema.outputs, schema.output_count)) {
    outputs.push_back(sdk::concat(output->name, is_optional(output) ? "?" : ""));
  }
  return sdk::concat(op, "(", sdk::join(inputs), attributes.empty() ? "" : "; ",
                     sdk::join(attributes), ") -> ", sdk::join(outputs));
}

std::string axes_text(const oprack_operand& operand) {
  if (sdk::or_empty(operand.axes).empty()) return "any shape";
  return sdk::concat("[..., ", sdk::join(axes_of(operand)), "]");
}

std::string input_rules(const oprack_operand& input) {
  std::string text =
      sdk::concat(axes_text(input), "; dtype: ", input.dtypes ? input.dtypes : "any");
  if (is_optional(&input)) text += "; optional";
  if (input.scaled_by) text += sdk::concat("; needs ", input.scaled_by);
  return text;
}

std::string output_rules(const oprack_operand& output, bool is_graph) {
  std::string dtype(sdk::or_empty(output.dtypes));
  if (dtype.starts_with('$')) dtype = "set by the attribute " + dtype.substr(1);
  if (dtype == "real" || dtype == "complex") dtype = "the " + dtype + " counterpart of the inputs'";
  if (dtype == "common") dtype = "the inputs'";
  if (is_graph) dtype = "set by its steps";
  if (is_optional(&output)) dtype += "; may be left out";
  if (sdk::or_empty(output.axes).empty()) return "dtype: " + dtype;
  return sdk::concat(axes_text(output), "; dtype: ", dtype);
}

std::string attribute_rules(const oprack_attribute& attribute) {
  std::string text = attribute.kind == OPRACK_KIND_ENUM
                         ? sdk::concat("one of ", sdk::or_empty(attribute.choices))
                         : kind_name(attribute.kind);
  if (attribute.kind == OPRACK_KIND_INTEGER_LIST) text = "integers, with commas between";
  if (attribute.default_value) {
    text += sdk::concat("; default ", attribute.default_value);
  } else {
    text += is_optional(&attribute) ? "; optional" : "; required";
  }
  if (attribute.flags & OPRACK_ARGUMENT_AT_LAUNCH) text += "; may change without a new plan";
  return text;
}

std::vector<std::string> wrapped(std::string_view text) {
  constexpr size_t line_length = 88;
  std::vector<std::string> lines;
  for (const std::string_view word : sdk::words(text)) {
    if (lines.empty() || lines.back().size() + word.size() >= line_length) {
      lines.emplace_back(word);
    } else {
      lines.back().append(" ").append(word);
    }
  }
  return lines;
}

template <class Argument, class Rules>
void print_section(const char* title, std::span<const Argument* const> arguments,
                   const Rules& rules) {
  if (arguments.empty()) return;
  Table table;
  for (const Argument* argument : arguments) {
    const size_t first = table.size();
    for (auto& line : wrapped(sdk::or_empty(argument->help))) table.push_back({"", line});
    for (auto& line : wrapped(rules(*argument))) table.push_back({"", line});
    table[first][0] = argument->name;
  }
  print("\n", title, ":\n");
  print_table(table, "  ");
}

std::string gradient_text(const Description& described) {
  const auto& [inputs, missing] = described.gradient;
  if (inputs.empty()) return missing.empty() ? "none" : "none: " + missing;
  return sdk::concat(
      "in ", sdk::join(inputs),
      has_derivative_rule(described.op) ? "; from a rule" : "; derived from its steps",
      missing.empty() ? "" : "; but not for every call: ", missing);
}

std::string composite_text(const Description& described) {
  if (described.runs_as_steps())
    return "it runs as steps of other operators where no kernel takes a call";
  if (!is_composite(described.op)) return "none";
  return "none, so it runs only where it has a kernel: " + described.composite_obstacle;
}

void print_description(const Description& described) {
  const oprack_schema& schema = described.schema;
  const std::vector<KernelStatus>& kernels = described.kernels;
  print(signature(described.op.name, schema), "\n\n", sdk::or_empty(schema.summary), "\n");
  if (!sdk::or_empty(schema.details).empty()) {
    print("\n", sdk::join(wrapped(schema.details), "\n"), "\n");
  }
  print_section("Inputs", items(schema.inputs, schema.input_count), input_rules);
  print_section("Attributes", items(schema.attributes, schema.attribute_count), attribute_rules);
  print_section("Outputs", items(schema.outputs, schema.output_count), [&](const auto& output) {
    return output_rules(output, (schema.flags & OPRACK_SCHEMA_IS_GRAPH) != 0);
  });
  print("\nGradient: ", gradient_text(described), "\nComposite: ", composite_text(described), "\n");
  print("\nKernels:", kernels.empty() ? " none\n" : "\n");
  Table table;
  for (const KernelStatus& kernel : kernels) {
    const char* usable = kernel.is_chosen ? "chosen" : "usable";
    table.push_back({kernel.name, kernel.device,
                     kernel.passed_over.empty() ? usable : "passed over: " + kernel.passed_over});
  }
  print_table(table, "  ");
}

Json input_json(const oprack_operand* input) {
  return Json::object({{"name", input->name},
                       {"help", input->help},
                       {"dtypes", Json::array(accepted_dtypes(*input), oprack_dtype_name)},
                       {"axes", input->axes},
                       {"optional", is_optional(input)},
                       {"scaled_by", input->scaled_by}});
}

Json output_json(const oprack_operand* output) {
  return Json::object({{"name", output->name},
                       {"help", output->help},
                       {"dtype", output->dtypes},
                       {"axes", output->axes},
                       {"optional", is_optional(output)}});
}

Json attribute_json(const oprack_attribute* attribute) {
  const auto choices = sdk::words(sdk::or_empty(attribute->choices));
  const auto name_of = [](std::string_view choice) { return sdk::split(choice, '|').front(); };
  const auto aliases_of = [](std::string_view choice) {
    const auto names = sdk::split(choice, '|');
    return Json::array(std::span(names).subspan(1));
  };
  return Json::object({{"name", attribute->name},
                       {"help", attribute->help},
                       {"kind", kind_name(attribute->kind)},
                       {"default", attribute->default_value},
                       {"required", !attribute->default_value && !is_optional(attribute)},
                       {"choices", Json::array(choices, name_of)},
                       {"aliases", Json::array(choices, aliases_of)},
                       {"at_launch", (attribute->flags & OPRACK_ARGUMENT_AT_LAUNCH) != 0}});
}

Json kernel_json(const KernelStatus& kernel) {
  return Json::object({{"name", kernel.name},
                       {"device", kernel.device},
                       {"skipped", or_null(kernel.passed_over)},
                       {"chosen", kernel.is_chosen}});
}

Json description_json(const Description& described) {
  const std::string op = described.op.name;
  const oprack_schema& schema = described.schema;
  return Json::object(
      {{"name", op},
       {"version", schema.version},
       {"signature", signature(op, schema)},
       {"summary", schema.summary},
       {"details", schema.details},
       {"inputs", Json::array(items(schema.inputs, schema.input_count), input_json)},
       {"attributes",
        Json::array(items(schema.attributes, schema.attribute_count), attribute_json)},
       {"outputs", Json::array(items(schema.outputs, schema.output_count), output_json)},
       {"gradient", Json::object({{"inputs", Json::array(described.gradient.inputs)},
                                  {"source", described.gradient_source()},
                                  {"missing", or_null(described.gradient.missing)}})},
       {"composite", Json::object({{"usable", described.runs_as_steps()},
                                   {"missing", or_null(described.composite_obstacle)}})},
       {"kernels", Json::array(described.kernels, kernel_json)}});
}

// Asks each kernel whether it takes the call.
void try_kernels(std::vector<KernelStatus>& kernels, const Call& call, Device device,
                 const Runtime& runtime) {
  bool is_taken = false;
  for (KernelStatus& kernel : kernels) {
    if (!kernel.passed_over.empty()) continue;
    try {
      plan_call(runtime, call, device, {.kernel = kernel.name.c_str()});
      is_taken = true;
    } catch (const Error& error) {
      if (error.status() != OPRACK_UNSUPPORTED) throw;
      kernel.passed_over = error.what();
    }
  }
  if (!is_taken) return;
  const std::string chosen = plan_call(runtime, call, device).kernel();
  for (KernelStatus& kernel : kernels) kernel.is_chosen = chosen == kernel.name;
}

void print_dtypes(const CommandLine& line, const Runtime& runtime, Device device) {
  const std::vector<Dtype> dtypes = dtypes_on(device, runtime, line.positional().front());
  if (line.has("json")) return Json::array(dtypes, oprack_dtype_name).print();
  std::vector<std::string> names;
  std::ranges::transform(dtypes, std::back_inserter(names), oprack_dtype_name);
  print(names.empty() ? "none" : sdk::join(names, " "), "\n");
}

// Planning may compile code, so a device that has kernels of its own is not asked.
std::string composite_obstacle_on(const std::string& kind, const Description& described,
                                  const oprack_catalog& catalog, const Runtime& runtime) {
  if (kind == "cpu") return {};
  for (const auto* entry : items(catalog.devices, catalog.device_count)) {
    if (!entry->info || kind != entry->info->kind) continue;
    if (sdk::contains(items(described.op.devices, described.op.device_count), kind)) return {};
    return composite_obstacle(runtime.device(entry->name), runtime, described.op);
  }
  return sdk::concat("there is no ", kind, " device");
}

// Lists the kernels for one kind of device or, if `only_kind` is null, for all.
void list_kernels(Description& described, const char* only_kind, const oprack_catalog& catalog,
                  const Runtime& runtime) {
  const oprack_operator_info& op = described.op;
  for (const auto* kernel : items(op.kernels, op.kernel_count)) {
    if (only_kind && std::string_view(kernel->device) != only_kind) continue;
    described.kernels.push_back(
        {kernel->name, kernel->device, std::string(sdk::or_empty(kernel->skipped))});
  }
  if (!described.runs_as_steps()) return;
  for (const std::string& kind :
       only_kind ? std::set<std::string>{only_kind} : device_kinds_of(op, catalog)) {
    described.kernels.push_back(
        {composite_kernel(op), kind, composite_obstacle_on(kind, described, catalog, runtime)});
  }
}

Exit describe(const CommandLine& line, const Runtime& runtime) {
  const oprack_schema& schema = schema_from(line, runtime);
  const bool has_call = line.positional().size() > 1;
  const Device device = runtime.device(line.text("device", "cpu"));
  if (line.has("dtypes")) {
    if (has_call) wrong_usage("--dtypes takes an operator with no arguments");
    print_dtypes(line, runtime, device);
    return Exit::done;
  }
  const std::string& name = line.positional().front();
  const Catalog catalog = runtime.catalog(OPRACK_CATALOG_PROBE);
  const auto operators = items(catalog->operators, catalog->operator_count);
  const auto found = std::ranges::find_if(operators, [&](auto* op) { return name == op->name; });
  if (found == operators.end()) sdk::fail(OPRACK_NOT_FOUND, "there is no operator '", name, "'");
  Description described{**found, schema, gradient_support(runtime, name)};
  if (is_composite(described.op)) {
    described.composite_obstacle = composite_obstacle(runtime.device(), runtime, described.op);
  }
  list_kernels(described, has_call || line.has("device") ? device.info().kind : nullptr, *catalog,
               runtime);
  if (has_call) try_kernels(described.kernels, call_from(line, runtime), device, runtime);
  if (line.has("json")) {
    description_json(described).print();
  } else {
    print_description(described);
  }
  return Exit::done;
}

}  // namespace

Command describe_command() {
  return {
      "describe",
      "OPERATOR [ARGUMENT...]",
      "Show an operator's arguments, gradient and kernels",
      "Given the arguments of a call, as for 'oprack run', it also shows which of the device's\n"
      "kernels would be chosen, and why any declines.\n",
      "oprack describe blas.gemm\noprack describe blas.inverse a=zeros:c64:4096x8x8",
      {{"device,d", "DEVICE", "show this device's kernels alone; a call's default is cpu"},
       {"dtypes", nullptr, "show only the dtypes that it takes on the device"},
       json_option},
      describe};
}

}  // namespace oprack::runner
