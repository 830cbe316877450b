// A whole runtime: the context that its devices share, and the plans of its one-shot calls.
#pragma once

#include "device/context.hpp"
#include "dispatch/nested.hpp"
#include "dispatch/plan_cache.hpp"

namespace oprack::core {

class Runtime final : public Context {
 public:
  explicit Runtime(const oprack_options& options) : Context(options, nested_call_services()) {}

  PlanCache plans{plan_budget};

 private:
  void forget_one_shot_plans() noexcept override { plans.clear(); }
};

}  // namespace oprack::core
