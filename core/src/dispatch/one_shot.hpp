// A one-shot call finds or makes its plan, allocates its outputs, and launches.
#pragma once

#include <span>
#include <string_view>

#include "dispatch/plan_cache.hpp"
#include "tensor/tensor.hpp"

namespace oprack::core {

struct OneShot {
  std::string_view op;
  std::span<const oprack_tensor* const> inputs;
  std::span<oprack_tensor*> outputs;  // null entries are filled in on success
  std::span<const oprack_named_value> attributes;
  Stream* stream;
  std::string_view kernel;
  uint64_t omitted_outputs;  // a bit for each
};

void invoke(Context& context, PlanCache& cache, const OneShot& request);

}  // namespace oprack::core
