// Calls another operator, of any pack, from within a kernel.
#pragma once

#include <initializer_list>
#include <memory>

#include "oprack/sdk/kernel.hpp"

namespace oprack::sdk {

// An attribute as a user would type it.
constexpr oprack_named_value attribute(const char* name, const char* text) {
  return {name, {OPRACK_KIND_STRING, {}, {}, text, nullptr, 0}};
}

class NestedPlan {
 public:
  // `reserved_bytes` is the part of the workspace limit that the outer kernel keeps for itself.
  NestedPlan(const Request& outer, const char* op, std::initializer_list<const Layout*> inputs,
             std::initializer_list<const Layout*> outputs,
             std::initializer_list<oprack_named_value> attributes = {}, uint64_t reserved_bytes = 0)
      : host_(outer.host().raw()), plan_(nullptr, host_->destroy_nested) {
    const oprack_nested_request request{
        sizeof(oprack_nested_request),
        static_cast<int32_t>(inputs.size()),
        static_cast<int32_t>(outputs.size()),
        static_cast<int32_t>(attributes.size()),
        op,
        inputs.begin(),
        outputs.begin(),
        attributes.begin(),
        outer.workspace_limit() - std::min(reserved_bytes, outer.workspace_limit())};
    oprack_planned planned{sizeof(oprack_planned), nullptr, 0, 0};
    checked(host_->plan_nested, host_, &request, &planned);
    plan_.reset(planned.plan);
    workspace_bytes_ = planned.workspace_bytes;
  }

  // The outer kernel adds this to its own workspace.
  uint64_t workspace_bytes() const { return workspace_bytes_; }

  // Pass as many pointers as there were layouts. Null scalars mean the planned values.
  void launch(const Launch& outer, std::initializer_list<const void*> inputs,
              std::initializer_list<void*> outputs, void* workspace = nullptr,
              const oprack_scalar* scalars = nullptr) const {
    const oprack_launch inner{
        sizeof(oprack_launch), inputs.begin(),     outputs.begin(),       scalars, workspace,
        outer.stream(),        outer.raw().report, outer.raw().report_tag};
    checked(host_->launch_nested, plan_.get(), &inner);
  }

 private:
  const oprack_host* host_;
  std::unique_ptr<void, void (*)(void*)> plan_;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace oprack::sdk
