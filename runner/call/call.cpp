// A call of an operator, and the same call made ready on a device.
#include "call/call.hpp"

#include "judge/host_values.hpp"
#include "oprack/sdk/layout.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {

bool is_refusal(const Error& error) {
  return error.status() == OPRACK_UNSUPPORTED || error.status() == OPRACK_INVALID_ARGUMENT ||
         error.status() == OPRACK_INVALID_DTYPE;
}

Tensor placed_on(Device device, const Tensor& tensor) {
  if (!tensor || tensor.device() == device) return tensor;
  Tensor copy(device, tensor.dtype(), tensor.shape(), tensor.strides());
  copy.copy_from(tensor);
  return copy;
}

const char* Call::value_of(const oprack_attribute& attribute) const {
  const auto given = attributes.find(attribute.name);
  return given != attributes.end() ? given->second.c_str() : attribute.default_value;
}

std::vector<Attribute> Call::attribute_list() const {
  std::vector<Attribute> list;
  list.reserve(attributes.size());
  for (const auto& [name, value] : attributes) list.emplace_back(name.c_str(), value);
  return list;
}

std::string Call::arguments_text() const {
  std::vector<std::string> parts;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    parts.push_back(sdk::concat(schema->inputs[i]->name, ": ", type_text(inputs[i]),
                                sdk::is_packed(inputs[i].layout()) ? "" : " (order F)"));
  }
  for (const auto& [name, value] : attributes) parts.push_back(sdk::concat(name, "=", value));
  return sdk::join(parts);
}

Operation operation_of(const Runtime& runtime, const Call& call, std::vector<Descriptor> inputs,
                       const std::vector<Descriptor>& outputs) {
  if (inputs.empty()) inputs.assign(call.inputs.begin(), call.inputs.end());
  Operation operation(runtime, call.op.c_str(), inputs, outputs, call.attribute_list());
  for (int i = 0; i < call.schema->output_count; ++i) {
    if (call.omits(i)) operation.omit_output(call.schema->outputs[i]->name);
  }
  return operation;
}

Plan plan_call(const Runtime& runtime, const Call& call, Device device,
               const Preference& preference) {
  return {operation_of(runtime, call), device, preference};
}

PreparedCall::PreparedCall(const Runtime& runtime, const Call& call, Device device,
                           const Preference& preference)
    : cpu_(runtime.device()), plan_(plan_call(runtime, call, device, preference)), stream_(device) {
  for (const Tensor& input : call.inputs) {
    inputs_.push_back(placed_on(device, input));
    input_data_.push_back(input ? inputs_.back().data() : nullptr);
  }
  for (int i = 0; const oprack_layout* layout = plan_.output(i); ++i) {
    outputs_.push_back(call.omits(i) ? Tensor()
                                     : Tensor(device, layout->dtype, sdk::shape_of(*layout)));
    output_data_.push_back(call.omits(i) ? nullptr : outputs_.back().data());
  }
  if (plan_.workspace_bytes() > 0) {
    workspace_ = Tensor(device, OPRACK_U8, {static_cast<int64_t>(plan_.workspace_bytes())});
    workspace_data_ = workspace_.data();
  }
}

std::vector<Tensor> PreparedCall::run() const {
  launch();
  stream_.synchronize();
  std::vector<Tensor> results;
  results.reserve(outputs_.size());
  for (const Tensor& output : outputs_) results.push_back(placed_on(cpu_, output));
  return results;
}

}  // namespace oprack::runner
