// A whole runtime: the context that its devices share, and the plans of its one-shot calls.
#pragma once

#include "device/context.hpp"
#include "dispatch/nested.hpp"
#include "dispatch/plan_cache.hpp"
#include "graph/composite_plan.hpp"
#include "graph/graph_operators.hpp"

namespace oprack::core {

class Runtime final : public Context {
 public:
  explicit Runtime(const oprack_options& options) : Context(options, nested_call_services()) {
    libraries.set_graph_reader(
        [this](const Schema& stub, const LibraryManifest& library) -> const Schema& {
          return graph_operators_.schema(stub, library);
        });
  }

  KernelPlan plan_composite(const Registry& registry, Device& device, const Call& given,
                            const Binding& binding) override {
    return graph::plan_composite(registry, device, given, binding);
  }

 private:
  graph::GraphOperators graph_operators_{*this};  // before the plans, which point into it

 public:
  PlanCache plans{plan_budget};

 private:
  void forget_one_shot_plans() noexcept override { plans.clear(); }
};

}  // namespace oprack::core
