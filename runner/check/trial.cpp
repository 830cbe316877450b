// Plans a call for a set of layouts, and inspects all its memory after each launch.
#include "check/trial.hpp"

#include "check/float_mode.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::runner {

Trial::Trial(const Candidate& candidate, const Call& call, const Layouts& layouts)
    : candidate_(candidate), call_(call) {
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    const Tensor& input = call.inputs[i];
    if (!input) continue;
    inputs_.try_emplace(i, candidate.device, input.dtype(), input.shape(),
                        i == 0 ? layouts.first_input : layouts.other_inputs);
  }
  plan_ = plan({});
  std::vector<Descriptor> outputs;
  for (int i = 0; const oprack_layout* layout = plan_->output(i); ++i) {
    outputs_.emplace_back(candidate.device, layout->dtype, sdk::shape_of(*layout), layouts.outputs);
    outputs.push_back(outputs_.back().descriptor());
  }
  if (layouts.outputs != Arrangement::packed) plan_ = plan(outputs);
}

Plan Trial::plan(const std::vector<Descriptor>& outputs) const {
  std::vector<Descriptor> inputs(call_.inputs.size());
  for (const auto& [i, input] : inputs_) inputs[i] = input.descriptor();
  return {operation_of(candidate_.runtime, call_, inputs, outputs),
          candidate_.device,
          {.kernel = candidate_.kernel.c_str()}};
}

std::vector<Tensor> Trial::launch(Reporter& reporter, char filler, std::optional<int> in_place) {
  const auto output = [&](size_t i) -> Guarded& {
    return i == 0 && in_place ? inputs_.at(*in_place) : outputs_[i];
  };
  std::vector<void*> output_data;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    outputs_[i].reset(filler);
    output_data.push_back(output(i).data());
  }
  std::vector<const void*> input_data(call_.inputs.size());
  for (auto& [i, input] : inputs_) {
    input.reset(filler, call_.inputs[i]);
    input_data[i] = input.data();
  }
  Guarded workspace(candidate_.device, OPRACK_U8, {static_cast<int64_t>(plan_->workspace_bytes())},
                    Arrangement::packed);
  // The workspace gets the other filler, so that an output copied from it does not look unwritten.
  workspace.reset(fillers[filler == fillers[0] ? 1 : 0]);

  const Stream stream(candidate_.device);
  plan_->execute(input_data, output_data, {.workspace = workspace.data(), .stream = &stream});
  stream.synchronize();
  check_float_mode(reporter);

  const auto fetch = [&](Guarded& memory, const char* name) {
    Tensor values = memory.fetch(candidate_.runtime.device());
    if (const auto at = memory.stray_write()) {
      reporter.finding("stray write", sdk::concat("it wrote outside ", name, ", at byte ", *at));
    }
    return values;
  };
  fetch(workspace, "the workspace");
  for (auto& [i, input] : inputs_) {
    if (i == in_place) continue;
    const char* name = call_.schema->inputs[i]->name;
    fetch(input, name);
    if (!input.is_unchanged())
      reporter.finding("stray write", sdk::concat("it changed the input ", name));
  }
  std::vector<Tensor> results;
  results.reserve(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    results.push_back(fetch(output(i), call_.schema->outputs[i]->name));
  }
  return results;
}

}  // namespace oprack::runner
