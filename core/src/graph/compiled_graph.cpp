// Checks a call of a graph, finds or plans its player, and gives it memory.
#include "graph/compiled_graph.hpp"

#include "device/context.hpp"
#include "graph/report.hpp"

namespace oprack::core::graph {
namespace {

constexpr size_t most_players = 16;

}  // namespace

CompiledGraph::CompiledGraph(const Graph& graph, Device& device)
    : flow_(std::make_shared<Flow>(graph, device)),
      parameters_(flow_->parameters.size()),
      outputs_(flow_->outputs.size()) {
  for (const auto* values : {&flow_->inputs, &flow_->outputs}) {
    for (const int value : *values) name_texts_.push_back(flow_->names[value].c_str());
  }
  for (const std::string& name : flow_->parameters) name_texts_.push_back(name.c_str());
  names_.struct_size = sizeof names_;
  names_.input_count = static_cast<int32_t>(flow_->inputs.size());
  names_.output_count = static_cast<int32_t>(flow_->outputs.size());
  names_.parameter_count = static_cast<int32_t>(flow_->parameters.size());
  names_.summary = flow_->summary.c_str();
  names_.inputs = name_texts_.data();
  names_.outputs = names_.inputs + names_.input_count;
  names_.parameters = names_.outputs + names_.output_count;
}

void CompiledGraph::check_tensors(const Request& request) const {
  const auto refuse_count = [&](const char* what, const char* const* names, int32_t count,
                                size_t given) {
    sdk::invalid_argument(flow_->title(), " has ", count, " ", what, count == 1 ? "" : "s", " (",
                          sdk::join(std::span(names, count)), "), but was given ", given);
  };
  const auto check_device = [&](const Tensor& tensor, const char* name) {
    if (tensor.device == &device()) return;
    sdk::invalid_argument(
        flow_->title(), " is compiled for ", device().name(), ", but ", name, " is on ",
        tensor.device->name(),
        &tensor.device->context() == &device().context() ? "" : " of another runtime");
  };
  if (std::ssize(request.inputs) > names_.input_count) {
    refuse_count("input", names_.inputs, names_.input_count, request.inputs.size());
  }
  if (std::ssize(request.outputs) != names_.output_count) {
    refuse_count("output", names_.outputs, names_.output_count, request.outputs.size());
  }
  for (int i = 0; i < names_.input_count; ++i) {
    if (i >= std::ssize(request.inputs) || !request.inputs[i]) flow_->refuse_missing_input(i);
    check_device(request.inputs[i]->value, names_.inputs[i]);
  }
  for (int i = 0; i < names_.output_count; ++i) {
    if (!request.outputs[i]) continue;
    const Tensor& output = request.outputs[i]->value;
    check_device(output, names_.outputs[i]);
    if (output.is_read_only) {
      sdk::invalid_argument(flow_->title(), ": the output ", names_.outputs[i], " is read-only");
    }
  }
  device().check_owns(request.stream);
}

void CompiledGraph::take_parameters(std::span<const oprack_named_value> given) {
  std::ranges::fill(parameters_, nullptr);
  for (const oprack_named_value& parameter : given) {
    const int index = flow_->parameter_index(sdk::or_empty(parameter.name));
    if (std::exchange(parameters_[index], &parameter.value)) {
      sdk::invalid_argument(flow_->title(), ": the parameter ", parameter.name, " is given twice");
    }
  }
  for (int i = 0; i < names_.parameter_count; ++i) {
    if (!parameters_[i]) flow_->refuse_missing_parameter(i);
  }
}

// Moves it to the front.
void CompiledGraph::select_player(const Signature& signature, Action action) {
  const auto found =
      std::ranges::find_if(players_, [&](const auto& player) { return player->is_for(signature); });
  if (found != players_.end()) return players_.splice(players_.begin(), players_, found);

  if (action == Action::run && !may_replan_) {
    std::vector<std::string> given;
    given.reserve(names_.input_count);
    for (int i = 0; i < names_.input_count; ++i) {
      given.push_back(
          sdk::concat(names_.inputs[i], ": ", layout_text(signature.inputs[i]->value.layout)));
    }
    sdk::invalid_argument(flow_->title(),
                          " may not replan, and has no plan for the shapes, strides ",
                          "and parameters of this call (", sdk::join(given), "); prepare it first");
  }
  const Trace::Span span(device().context().trace, "plan", "graph", flow_->file);
  auto player = std::make_shared<Player>(flow_, signature);
  if (const uint64_t bytes = player->schedule().workspace_bytes; bytes > workspace_bytes_) {
    workspace_ = std::make_shared<ScopedBlock>(device().memory(), bytes, nullptr);
    workspace_bytes_ = bytes;
    workspace_user_ = nullptr;
  }
  players_.push_front(std::move(player));
  if (players_.size() > most_players) players_.pop_back();
}

void CompiledGraph::play(Stream& stream) {
  const std::shared_ptr<Player>& player = players_.front();
  if (!device().is_cpu()) {
    if (stream.is_capturing()) {
      device().keep_for_graphs(player);
      device().keep_for_graphs(workspace_);
    }
    if (player->schedule().workspace_bytes > 0) {
      if (workspace_user_ && workspace_user_ != &stream) device().wait();
      workspace_user_ = &stream;
    }
  }
  player->play(stream, may_replan_ ? Recording::on_repeat : Recording::never);
}

void CompiledGraph::serve(const Request& request, Action action) {
  check_tensors(request);
  const std::lock_guard lock(mutex_);
  take_parameters(request.parameters);
  std::ranges::copy(request.outputs, outputs_.begin());
  const Signature signature{request.inputs, outputs_, parameters_};
  select_player(signature, action);
  Player& player = *players_.front();
  try {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i]) continue;
      // A prepared output may be used on any stream.
      outputs_[i] = make_handle(allocate_tensor(device(), player.schedule().outputs[i]->layout,
                                                action == Action::run ? &request.stream : nullptr));
    }
    player.load(signature, workspace_ ? workspace_->address() : nullptr, request.stream);
    action == Action::run ? play(request.stream) : player.record();
  } catch (...) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!request.outputs[i]) delete outputs_[i];
    }
    throw;
  }
  std::ranges::copy(outputs_, request.outputs.begin());
}

const oprack_graph_report* CompiledGraph::explain() {
  const std::lock_guard lock(mutex_);
  if (players_.empty()) {
    sdk::invalid_argument(flow_->title(), " has no plan yet; prepare or run it first");
  }
  return make_report(players_.front());
}

}  // namespace oprack::core::graph
