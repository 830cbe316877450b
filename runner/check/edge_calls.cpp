// Cuts, stretches and varies a sample call.
#include "check/edge_calls.hpp"

#include "check/guarded.hpp"
#include "oprack/sdk/layout.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::runner {
namespace {

constexpr std::string_view loop_name = "(loop)";

// The name of each axis of an input. A fixed extent has none.
std::vector<std::string_view> axis_names(const oprack_operand& operand, const Tensor& input) {
  std::vector<std::string_view> names = sdk::words(sdk::or_empty(operand.axes), ',');
  for (std::string_view& name : names) {
    if (name[0] >= '0' && name[0] <= '9') name = {};
  }
  names.insert(names.begin(), input.rank() - names.size(), loop_name);
  return names;
}

Tensor tiled(const Tensor& tensor, int64_t times) {
  std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  shape[0] *= times;
  Tensor result(tensor.device(), tensor.dtype(), shape);
  const std::string_view bytes = bytes_of(tensor);
  for (int64_t i = 0; i < times; ++i)
    bytes.copy(result.data<char>() + i * bytes.size(), bytes.size());
  return result;
}

}  // namespace

std::vector<Call> with_axes_cut_to(int64_t extent, const Call& call) {
  std::map<std::string_view, Call> by_name;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i]) continue;
    const auto names = axis_names(*call.schema->inputs[i], call.inputs[i]);
    for (int axis = 0; axis < std::ssize(names); ++axis) {
      if (names[axis].empty()) continue;
      Tensor& input = by_name.try_emplace(names[axis], call).first->second.inputs[i];
      input = input.slice(axis, 0, extent).to(input.device());
    }
  }
  std::vector<Call> calls;
  calls.reserve(by_name.size());
  for (const auto& [name, cut] : by_name) calls.push_back(cut);
  return calls;
}

bool has_loop(const Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i]) continue;
    if (!sdk::contains(axis_names(*call.schema->inputs[i], call.inputs[i]), loop_name))
      return false;
  }
  return !call.inputs.empty() && call.inputs[0];
}

Call lengthened(const Call& call) {
  constexpr int64_t wanted_elements = 300'000;
  int64_t largest = 1;
  for (const Tensor& input : call.inputs) largest = std::max(largest, input ? input.size() : 0);
  Call longer = call;
  for (Tensor& input : longer.inputs) {
    if (input) input = tiled(input, sdk::ceil_div(wanted_elements, largest));
  }
  return longer;
}

Call with_first_input_repeated(const Call& call) {
  Call repeated = call;
  repeated.inputs[0] = tiled(call.inputs[0].slice(0, 0, 1), call.inputs[0].shape()[0]);
  return repeated;
}

}  // namespace oprack::runner
