// A call that is ready to launch on one device. It never changes, and does not own its context.
#pragma once

#include "device/device.hpp"
#include "dispatch/launch_checks.hpp"

namespace oprack::core {

// What one kernel made of a call. It is destroyed once the device's queued work has ended.
class KernelPlan {
 public:
  // For a call whose outputs are empty.
  KernelPlan() = default;
  KernelPlan(Device& device, const oprack_kernel& kernel, std::string name,
             const oprack_planned& planned) noexcept
      : device_(&device), kernel_(&kernel), name_(std::move(name)), planned_(planned) {}
  KernelPlan(KernelPlan&& other) noexcept
      : device_(other.device_),
        kernel_(std::exchange(other.kernel_, nullptr)),
        name_(std::move(other.name_)),
        planned_(other.planned_) {}
  KernelPlan& operator=(KernelPlan&&) = delete;
  ~KernelPlan();

  const oprack_kernel* kernel() const { return kernel_; }
  const std::string& name() const { return name_; }
  const void* get() const { return planned_.plan; }
  uint64_t workspace_bytes() const { return planned_.workspace_bytes; }

 private:
  Device* device_ = nullptr;
  const oprack_kernel* kernel_ = nullptr;
  std::string name_;
  oprack_planned planned_{};
};

struct Operands {
  const void* const* inputs;  // as many as the call was given
  void* const* outputs;
  const oprack_scalar* scalars = nullptr;  // null means the planned ones
  void* workspace = nullptr;               // null means one from the device's cache
};

class Plan {
 public:
  Plan(Device& device, Binding binding, KernelPlan kernel_plan);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  Device& device() const { return device_; }
  const Binding& binding() const { return binding_; }
  const LaunchChecks& checks() const { return checks_; }
  const oprack_kernel* kernel() const { return kernel_plan_.kernel(); }
  const std::string& kernel_name() const { return kernel_plan_.name(); }
  uint64_t workspace_bytes() const { return kernel_plan_.workspace_bytes(); }

  // A data error is thrown at the stream's next synchronisation, or on the CPU at once.
  void execute(const Operands& operands, Stream& stream) const;
  // Waits for a data error, if the operator can meet one.
  void execute_and_report(const Operands& operands, Stream& stream) const;
  // From within another kernel's launch.
  void execute_nested(const oprack_launch& launch) const;

 private:
  void run(const Operands& operands, Stream& stream, int64_t* report) const;
  void launch(const Operands& operands, void* stream, int64_t* report, int64_t tag) const;

  Device& device_;
  const Binding binding_;
  const KernelPlan kernel_plan_;
  const LaunchChecks checks_;
  const bool can_report_;
  const int64_t report_tag_;
};

}  // namespace oprack::core
