// Reads a graph from TOML.
#include "base/out_of_memory.hpp"
#include "base/toml_file.hpp"
#include "device/context.hpp"
#include "graph/graph.hpp"
#include "io/tensor_text.hpp"
#include "oprack/sdk/nested.hpp"

namespace oprack::core::graph {
namespace {

void check_keys(const toml::table& table, std::initializer_list<std::string_view> known,
                const std::string& owner) {
  const std::vector<std::string> faults = unknown_keys(table, known, owner);
  if (!faults.empty()) sdk::invalid_argument(faults.front());
}

const char* text_of(const toml::node& node, std::string_view what) {
  if (!node.is_string()) fail_at(node.source(), what, " must be text in quotes");
  return node.as_string()->get().c_str();
}

const toml::table& table_of(const toml::node& node, std::string_view what) {
  if (!node.is_table()) fail_at(node.source(), what, " must be a table of names and values");
  return *node.as_table();
}

// A single name may be written without brackets.
std::vector<const char*> names_of(const toml::node* node, std::string_view what) {
  if (!node) return {};
  if (node->is_string()) return {text_of(*node, what)};
  if (!node->is_array()) fail_at(node->source(), what, " must be a list of names in quotes");
  std::vector<const char*> names;
  for (const toml::node& item : *node->as_array()) {
    names.push_back(text_of(item, sdk::concat("each name in ", what)));
  }
  return names;
}

// The value as it would be typed on the command line. A float such as 2.0 keeps its point.
std::string value_text(const toml::node& node, std::string_view what) {
  if (const std::optional<std::string> text = scalar_text(node)) {
    return node.is_floating_point() && is_integer_text(*text) ? *text + ".0" : *text;
  }
  if (!node.is_array()) fail_at(node.source(), what, " must be a number, a list or text");
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) items.push_back(value_text(item, what));
  return sdk::concat("[", sdk::join(items, ","), "]");
}

void read_step(Graph& graph, const toml::table& table) {
  const std::string step = sdk::concat("step ", graph.steps.size() + 1);
  const auto its = [&](std::string_view key) { return sdk::concat(step, ": ", key); };
  check_keys(table, {"op", "inputs", "output", "outputs", "attrs", "options"}, step);
  if (!table.contains("op")) fail_at(table.source(), step, " has no op");
  if (table.contains("output") && table.contains("outputs")) {
    fail_at(table.get("outputs")->source(), step,
            " has both output and outputs; the graph's own outputs go above the first [[step]]");
  }
  const char* output_key = table.contains("output") ? "output" : "outputs";
  const std::vector<const char*> inputs = names_of(table.get("inputs"), its("inputs"));
  const std::vector<const char*> outputs = names_of(table.get(output_key), its(output_key));

  std::map<std::string, std::string> texts;
  if (const toml::node* given = table.get("attrs")) {
    for (const auto& [key, value] : table_of(*given, its("attrs"))) {
      texts.emplace(key.str(), value_text(value, its(key.str())));
    }
  }
  std::vector<oprack_named_value> attributes;
  attributes.reserve(texts.size());
  for (const auto& [name, text] : texts) {
    attributes.push_back(sdk::attribute(name.c_str(), text.c_str()));
  }

  const toml::node* options = table.get("options");
  graph.add_step({sizeof(oprack_graph_step), static_cast<int32_t>(inputs.size()),
                  static_cast<int32_t>(outputs.size()), static_cast<int32_t>(attributes.size()),
                  text_of(*table.get("op"), its("op")), inputs.data(), outputs.data(),
                  attributes.data(), options ? text_of(*options, its("options")) : nullptr},
                 line_of(table.source()));
}

Constant read_constant(Device& cpu, const std::string& text, oprack_parse_options options) {
  const auto [form, own_dtype] = io::form_of_text(text);
  if (form == OPRACK_INPUT_TENSOR) return {io::tensor_from_text(cpu, text, options)};
  try {
    return {io::tensor_from_text(cpu, text, options), text, form};
  } catch (const sdk::Error& error) {
    rethrow_if_out_of_memory(error);
    // A number that is too large for f32 may yet stand beside f64 operands.
    options.literal_dtype = sdk::is_complex_dtype(own_dtype) ? OPRACK_C128 : OPRACK_F64;
    return {io::tensor_from_text(cpu, text, options), text, form};
  }
}

void read_constants(Graph& graph, const toml::table& table) {
  const std::string folder = std::filesystem::absolute(graph.file).parent_path();
  // The runner's inputs use sequences from 0, so random constants never repeat a random input.
  uint64_t sequence = uint64_t{1} << 32;
  for (const auto& [key, value] : table) {
    const std::string name(key.str());
    const std::string text = value_text(value, "the constant " + name);
    at_place(sdk::concat(line_of(value.source()), ", constant ", name), [&] {
      const oprack_parse_options options{sizeof options, {}, 0, sequence++, folder.c_str()};
      graph.add_constant(name.c_str(), read_constant(graph.context.devices.cpu(), text, options));
    });
  }
}

}  // namespace

Graph read_graph_file(Context& context, const std::string& path) {
  return read_graph_text(context, read_toml_text(path), path);
}

Graph read_graph_text(Context& context, std::string_view source, const std::string& path) {
  const toml::table file = parse_toml(source, path);
  check_keys(file, {"summary", "options", "inputs", "outputs", "axes", "constants", "step"},
             "a graph file");
  Graph graph(context);
  graph.file = path;
  if (const toml::node* summary = file.get("summary")) graph.summary = text_of(*summary, "summary");
  if (const toml::node* options = file.get("options")) {
    const char* text = text_of(*options, "options");
    at_place(line_of(options->source()), [&] { graph.options.set(text); });
  }
  if (const toml::node* steps = file.get("step")) {
    if (!steps->is_array_of_tables()) fail_at(steps->source(), "each step begins with [[step]]");
    for (const toml::node& step : *steps->as_array()) read_step(graph, *step.as_table());
  }
  if (const toml::node* constants = file.get("constants")) {
    read_constants(graph, table_of(*constants, "constants"));
  }
  if (const toml::node* axes = file.get("axes")) {
    for (const auto& [name, text] : table_of(*axes, "axes")) {
      graph.axes.emplace(name.str(), text_of(text, sdk::concat("the axes of ", name.str())));
    }
  }
  const toml::node* inputs = file.get("inputs");
  for (const char* name : names_of(inputs, "inputs"))
    graph.add_input(name, line_of(inputs->source()));
  const toml::node* outputs = file.get("outputs");
  for (const char* name : names_of(outputs, "outputs"))
    graph.add_output(name, line_of(outputs->source()));
  if (graph.outputs.empty()) {
    sdk::invalid_argument(path, " names no outputs; put outputs = [\"NAME\"] on its first line");
  }
  return graph;
}

}  // namespace oprack::core::graph
