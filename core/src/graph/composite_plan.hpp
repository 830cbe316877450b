// Runs one call of a composite as a kernel: its steps are fused and scheduled as a graph's are.
#pragma once

#include "dispatch/plan.hpp"
#include "pack/registry.hpp"

namespace oprack::core::graph {

// `given` is the call before it was bound.
KernelPlan plan_composite(const Registry& registry, Device& device, const Call& given,
                          const Binding& binding);

}  // namespace oprack::core::graph
