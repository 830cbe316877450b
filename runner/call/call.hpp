// A call of an operator with its inputs on the CPU, and the same call made ready on a device.
#pragma once

#include <map>

#include "call/axes.hpp"
#include "oprack/oprack.hpp"

namespace oprack::runner {

struct Call {
  std::string op;
  const oprack_schema* schema = nullptr;
  std::vector<Tensor> inputs;  // contiguous, in the schema's order; null if left out
  std::map<std::string, std::string> attributes;
  uint32_t omitted_outputs = 0;  // a bit for each

  bool omits(size_t output) const { return (omitted_outputs >> output & 1) != 0; }
  // The list points into `attributes`.
  std::vector<Attribute> attribute_list() const;
  // The text that was given, else the default, else null.
  const char* value_of(const oprack_attribute& attribute) const;
  // Such as "a: f32 4x3, b: f32 3x2, alpha=2".
  std::string arguments_text() const;
};

bool is_optional(const auto* argument) { return (argument->flags & OPRACK_ARGUMENT_OPTIONAL) != 0; }

// Whether a kernel or the operator declined a call, which is not a fault.
bool is_refusal(const Error& error);

// Returns the tensor if it is on the device, else a copy with the same strides.
Tensor placed_on(Device device, const Tensor& tensor);

// The descriptors of the inputs default to the call's own layouts, and those of the outputs to
// row-major order.
Operation operation_of(const Runtime& runtime, const Call& call,
                       std::vector<Descriptor> inputs = {},
                       const std::vector<Descriptor>& outputs = {});

// Plans the call without copying or allocating its operands.
Plan plan_call(const Runtime& runtime, const Call& call, Device device,
               const Preference& preference = {});

// A plan, with its operands and workspace on the device. An omitted output is a null tensor.
class PreparedCall {
 public:
  PreparedCall(const Runtime& runtime, const Call& call, Device device,
               const Preference& preference = {});

  const Plan& plan() const { return plan_; }
  const Stream& stream() const { return stream_; }
  const std::vector<Tensor>& outputs() const { return outputs_; }

  void launch() const {
    check(oprack_plan_execute(plan_.handle(), input_data_.data(), output_data_.data(), nullptr,
                              workspace_data_, stream_.handle()));
  }
  // Launches, waits, and returns the outputs on the CPU.
  std::vector<Tensor> run() const;

 private:
  Device cpu_;
  Plan plan_;
  Stream stream_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  Tensor workspace_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
  void* workspace_data_ = nullptr;
};

}  // namespace oprack::runner
