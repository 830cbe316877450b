// Finds out what an operator can do, by asking the core about sample calls.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// The dtypes in which the device takes a sample call, by a kernel or by the operator's composite.
std::vector<Dtype> dtypes_on(Device device, const Runtime& runtime, const std::string& op);

// Why the operator's composite takes no sample call on the device; empty if it takes one.
std::string composite_obstacle(Device device, const Runtime& runtime,
                               const oprack_operator_info& op);

struct GradientSupport {
  std::vector<std::string> inputs;  // those that have a gradient in some call
  std::string missing;              // why a gradient is missing from some or all calls; or empty
};

GradientSupport gradient_support(const Runtime& runtime, const std::string& op);

}  // namespace oprack::runner
