// Checks an operator's results, or those of each step of a graph.
#include "judge/check_results.hpp"

#include "call/composites.hpp"
#include "judge/reference.hpp"
#include "oprack/sdk/layout.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

class Judge {
 public:
  Judge(const Runtime& runtime, const GivenTolerance& tolerance)
      : runtime_(runtime), tolerance_(tolerance) {}

  void add(std::string_view label, const Comparison& comparison) {
    verdict_.passes &= comparison.passes();
    verdict_.report += sdk::concat(label, ": ", comparison.report(), "\n");
  }

  void add(const Call& call, const std::vector<Tensor>& results,
           const std::vector<std::string>& labels) {
    const auto& [rtol, atol] = tolerance_;
    Reference reference(runtime_, call);
    is_double_precision_ &= reference.is_double_precision();
    for (int i = 0; i < std::ssize(results); ++i) {
      if (!results[i]) continue;
      add(labels[i], rtol || atol
                         ? reference.judge(results[i], i, rtol.value_or(0), atol.value_or(0))
                         : reference.judge(results[i], i));
    }
  }

  Verdict verdict() const {
    return {verdict_.passes,
            sdk::concat(verdict_.report, "check ", verdict_.passes ? "passed" : "FAILED",
                        " against the CPU in ",
                        is_double_precision_
                            ? "double precision\n"
                            : "the call's own dtypes, as it has no double-precision kernel\n")};
  }

 private:
  const Runtime& runtime_;
  const GivenTolerance& tolerance_;
  Verdict verdict_;
  bool is_double_precision_ = true;
};

using Values = std::map<std::string, Tensor>;  // on the CPU

bool is_view(const oprack_step_report& step) {
  return std::string_view(step.step->op).starts_with("view.");
}

// The graph's own steps, without the copies that it adds and the steps of its composites.
std::vector<const oprack_step_report*> own_steps(const oprack_graph_report& report) {
  std::vector<const oprack_step_report*> steps;
  for (const oprack_step_report* step : items(report.steps, report.step_count)) {
    const bool is_inner = !steps.empty() && steps.back()->number == step->number;
    if (!is_inner && !is_added_copy(*step)) steps.push_back(step);
  }
  return steps;
}

bool runs(const oprack_step_report& step) {
  return step.launch >= 0 || is_composite_kernel(step.kernel);
}

// The graph's inputs, and every operator's results in an unfused run.
Values unfused_values(const GraphCall& call, const oprack_graph_report& report) {
  const auto outputs = items(call.names().outputs, call.names().output_count);
  std::vector<std::string> others;
  for (const oprack_step_report* step : own_steps(report)) {
    if (!runs(*step)) continue;
    for (const std::string_view name : items(step->step->outputs, step->step->output_count)) {
      if (!name.empty() && !sdk::contains(outputs, name)) others.emplace_back(name);
    }
  }
  const GraphCall unfused = call.unfused(others);
  Values values;
  for (int i = 0; const Tensor& result : unfused.run())
    values[unfused.names().outputs[i++]] = result;
  for (int i = 0; const Tensor& input : call.inputs()) values[call.names().inputs[i++]] = input;
  return values;
}

// Rebuilds a step as a single call. In a graph file every attribute is text.
Call call_of(const oprack_step_report& step, const Values& values, const Named& parameters,
             Device cpu) {
  const oprack_graph_step& given = *step.step;
  Call call;
  call.op = given.op;
  for (int i = 0; i < given.input_count; ++i) {
    if (auto* constant = const_cast<oprack_tensor*>(step.constants[i])) {
      call.inputs.push_back(Tensor::adopt(oprack_tensor_retain(constant)).to(cpu));
    } else {
      call.inputs.push_back(given.inputs[i][0] == '\0' ? Tensor() : values.at(given.inputs[i]));
    }
  }
  for (const oprack_named_value& attribute : items(given.attributes, given.attribute_count)) {
    const char* text = attribute.value.text;
    call.attributes[attribute.name] = text[0] == '$' ? parameters.at(text + 1) : text;
  }
  return call;
}

Tensor copy_of_view(const Runtime& runtime, const Call& view) {
  Graph graph(runtime);
  graph.step(view.op.c_str(), {"x"}, {"y"}, view.attribute_list()).output("y");
  return CompiledGraph(graph, runtime.device()).run(view.inputs).front();
}

}  // namespace

Verdict check_results(const Runtime& runtime, const Call& call, const std::vector<Tensor>& results,
                      const GivenTolerance& tolerance) {
  std::vector<std::string> labels;
  for (const auto* output : items(call.schema->outputs, call.schema->output_count)) {
    labels.emplace_back(output->name);
  }
  Judge judge(runtime, tolerance);
  judge.add(call, results, labels);
  return judge.verdict();
}

Verdict check_results(const Runtime& runtime, const GraphCall& call,
                      const std::vector<Tensor>& results, const GivenTolerance& tolerance) {
  const GraphReport report = call.explain();
  Values values = unfused_values(call, *report);
  Judge judge(runtime, tolerance);
  for (const oprack_step_report* step : own_steps(*report)) {
    Call own = call_of(*step, values, call.parameters(), runtime.device());
    const auto names = items(step->step->outputs, step->step->output_count);
    if (is_view(*step)) {
      values.emplace(names[0], copy_of_view(runtime, own));
    } else if (!runs(*step)) {
      // Its results are empty, or no step that runs reads them.
      for (size_t i = 0; i < names.size(); ++i) {
        const oprack_layout& layout = *step->outputs[i];
        values.emplace(names[i], Tensor(runtime.device(), layout.dtype, sdk::shape_of(layout)));
      }
    } else {
      own.schema = &runtime.schema(own.op.c_str());
      std::vector<Tensor> made;
      std::vector<std::string> labels;
      for (const char* name : names) {
        made.push_back(*name == '\0' ? Tensor() : values.at(name));
        labels.push_back(sdk::concat(name, " (step ", step->number, ", ", own.op, ")"));
      }
      judge.add(own, made, labels);
    }
  }
  for (int i = 0; i < std::ssize(results); ++i) {
    const char* name = call.names().outputs[i];
    judge.add(
        sdk::concat(name, ", against the unfused run"),
        compare_values(HostValues(results[i]), HostValues(values.at(name)), {.equal_nan = true}));
  }
  return judge.verdict();
}

}  // namespace oprack::runner
