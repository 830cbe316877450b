// oprack explain: shows how a graph or an operator would run, as a table, a drawing or generated
// code.
#include "call/composites.hpp"
#include "call/graph_call.hpp"
#include "call/step_graph.hpp"
#include "oprack/sdk/layout.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

using Steps = std::vector<const oprack_step_report*>;

// Launch -1 gives the idle steps. Composites are left out, since their steps stand for them.
Steps steps_in(const oprack_graph_report& report, int launch) {
  Steps steps;
  for (const oprack_step_report* step : items(report.steps, report.step_count)) {
    if (step->launch == launch && !is_composite_kernel(step->kernel)) steps.push_back(step);
  }
  return steps;
}

// Numbers each step as its graph does. The steps of composite 2 are 2.1, 2.2 and so on.
std::map<const oprack_step_report*, std::string> labels_of(const oprack_graph_report& report) {
  std::map<const oprack_step_report*, std::string> labels;
  int composite = -1;
  int count = 0;
  for (const oprack_step_report* step : items(report.steps, report.step_count)) {
    if (step->number == composite) {
      labels[step] = sdk::concat(composite, ".", ++count);
      continue;
    }
    labels[step] = step->number == 0 ? "-" : std::to_string(step->number);
    composite = is_composite_kernel(step->kernel) ? step->number : -1;
    count = 0;
  }
  return labels;
}

// Such as "p = math.pow(x, y)".
std::string formula_text(const oprack_graph_step& step) {
  auto inputs = items(step.inputs, step.input_count);
  while (!inputs.empty() && inputs.back()[0] == '\0') inputs = inputs.first(inputs.size() - 1);
  std::vector<std::string_view> outputs(step.outputs, step.outputs + step.output_count);
  std::ranges::replace(outputs, std::string_view(), "_");
  return sdk::concat(sdk::join(outputs), " = ", step.op, "(", sdk::join(inputs), ")");
}

std::string results_text(const oprack_step_report& step) {
  std::vector<std::string> types;
  for (const oprack_layout* layout : items(step.outputs, step.step->output_count)) {
    types.push_back(
        sdk::concat(layout->dtype, " ", layout->rank == 0 ? "scalar" : sdk::shape_text(*layout)));
  }
  return sdk::join(types);
}

std::string bytes_text(uint64_t bytes) {
  return bytes < 10'000 ? sdk::concat(bytes, " B") : scaled_text(static_cast<double>(bytes), "B");
}

void print_summary(const std::string& title, const char* summary, const oprack_graph_report& report,
                   Device device) {
  constexpr const char* positions[] = {"-", "alone", "start", "middle", "end"};
  Table table = {{"launch", "place", "step", "computes", "result", "note"}};
  const auto labels = labels_of(report);
  for (int index = 0; index + 1 < report.step_count; ++index) {
    const oprack_step_report* step = report.steps[index];
    if (!is_composite_kernel(step->kernel)) continue;
    table.push_back({"-", "-", labels.at(step), formula_text(*step->step), results_text(*step),
                     "a composite, whose steps begin at " + labels.at(report.steps[index + 1])});
  }
  for (int index = 0; index <= report.launch_count; ++index) {
    for (const auto* step : steps_in(report, index < report.launch_count ? index : -1)) {
      table.push_back({step->launch < 0 ? "-" : std::to_string(step->launch + 1),
                       positions[step->position], labels.at(step), formula_text(*step->step),
                       results_text(*step), step->reason});
    }
  }
  print(title, " on ", device.name(), "\n");
  if (*summary != '\0') print("  ", summary, "\n\n");
  print_table(table, "  ");
  print("\n");
  print_table(
      {{"launches", sdk::concat(report.launch_count, " of ", report.unfused_launch_count,
                                " unfused, so ", report.unfused_launch_count - report.launch_count,
                                " saved", report.can_replay ? "; replayed as one" : "")},
       {"bytes moved",
        sdk::concat(bytes_text(report.bytes), " of ", bytes_text(report.unfused_bytes),
                    " unfused, so ", bytes_text(report.unfused_bytes - report.bytes), " saved")},
       {"workspace", bytes_text(report.workspace_bytes)}},
      "  ");
}

// A step's node is named after its first result; no name in a graph needs escaping.
void print_drawing(const oprack_graph_names& names, const oprack_graph_report& report) {
  const auto node_of = [](const oprack_step_report& step) {
    return sdk::concat('"', is_added_copy(step) ? "copy " : "step ", result_name(*step.step), '"');
  };
  const auto print_nodes = [&](int launch, const char* indent, const char* style) {
    for (const oprack_step_report* step : steps_in(report, launch)) {
      print(indent, node_of(*step), " [shape=box, style=", style, ", label=\"",
            formula_text(*step->step), "\\n", results_text(*step), "\"];\n");
    }
  };
  print("digraph {\n");
  for (int launch = 0; launch < report.launch_count; ++launch) {
    print("  subgraph cluster_", launch + 1, " {\n    label=\"launch ", launch + 1, "\";\n");
    print_nodes(launch, "    ", "solid");
    print("  }\n");
  }
  print_nodes(-1, "  ", "dashed");

  Named makers;
  for (const oprack_step_report* step : items(report.steps, report.step_count)) {
    if (is_composite_kernel(step->kernel)) continue;
    for (const char* name : items(step->step->inputs, step->step->input_count)) {
      if (name[0] == '\0') continue;
      const auto maker = makers.emplace(name, sdk::concat('"', name, '"')).first;
      print("  ", maker->second, " -> ", node_of(*step), ";\n");
    }
    for (const char* name : items(step->step->outputs, step->step->output_count)) {
      makers[name] = node_of(*step);
    }
  }
  for (const char* name : items(names.outputs, names.output_count)) {
    print("  \"output ", name, "\" [peripheries=2, label=\"", name, "\"];\n  ", makers.at(name),
          " -> \"output ", name, "\";\n");
  }
  print("}\n");
}

void print_sources(const oprack_graph_report& report, Device device) {
  for (int launch = 0; launch < report.launch_count; ++launch) {
    print("// Launch ", launch + 1, "\n");
    for (const oprack_step_report* step : steps_in(report, launch)) {
      print("//   ", formula_text(*step->step), ", from ", step->kernel, "\n");
    }
    if (report.sources[launch][0] == '\0') {
      print("// No code is generated: on ", device.name(), " it was all built ahead of time.\n");
    }
    print(report.sources[launch]);
  }
}

void show(const CommandLine& line, const std::string& title, const oprack_graph_names& names,
          const oprack_graph_report& report, Device device) {
  if (line.has("dot")) {
    print_drawing(names, report);
  } else if (line.has("source")) {
    print_sources(report, device);
  } else {
    print_summary(title, names.summary, report, device);
  }
}

Exit explain(const CommandLine& line, const Runtime& runtime) {
  if (line.positional().empty()) wrong_usage("give a graph file or an operator");
  if (line.has("dot") && line.has("source")) wrong_usage("give --dot or --source, not both");
  const Device device = runtime.device(line.text("device", "cpu"));
  if (names_graph(line)) {
    const GraphCall call(line, runtime, device);
    show(line, sdk::concat(call.file(), "(", call.arguments_text(), ")"), call.names(),
         *call.explain(), device);
    return Exit::done;
  }
  const Call call = call_from(line, runtime);
  const StepGraph step(runtime, call);
  const CompiledGraph compiled(step.graph(), device);
  compiled.prepare(step.inputs_on(device));
  show(line, sdk::concat(call.op, "(", call.arguments_text(), ")"), compiled.names(),
       *compiled.explain(), device);
  return Exit::done;
}

}  // namespace

Command explain_command() {
  return {"explain",
          "GRAPH.toml|OPERATOR [TENSOR...] [NAME=VALUE...]",
          "Show how the steps of a graph or a composite fuse",
          sdk::concat("It plans the graph for the inputs, and runs nothing. It gives each step's\n"
                      "launch and its place there, why a step is not fused, and what is saved.\n\n",
                      tensor_help),
          "oprack explain chain.toml x=zeros:f16:1024 y=zeros:f16:1024\n"
          "oprack explain chain.toml X.npy Y.npy --dot | dot -Tsvg > chain.svg\n"
          "oprack explain chain.toml X.npy Y.npy --source --device cuda",
          {device_option,
           seed_option,
           graph_option,
           {"dot", nullptr, "draw it, in Graphviz's language"},
           {"source", nullptr, "print the code that the device generates"}},
          explain};
}

}  // namespace oprack::runner
