// The part of a runtime that its devices, tensors, streams and plans use. `Runtime` derives from
// it and adds the layers above, which the layers below reach only through the hooks here.
#pragma once

#include <memory>
#include <mutex>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "device/device_manager.hpp"
#include "device/trace.hpp"
#include "oprack/internal/lru_cache.hpp"
#include "pack/library_loader.hpp"
#include "pack/registry.hpp"

namespace oprack::core {

struct Binding;
class KernelPlan;
struct Call;

// The host services with which one operator's kernel calls another operator.
struct NestedCalls {
  decltype(oprack_host::plan_nested) plan;
  decltype(oprack_host::launch_nested) launch;
  decltype(oprack_host::destroy_nested) destroy;
};

// Only the handles of the public API and a host's captured graphs own a context.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const oprack_options& options, NestedCalls calls);
  virtual ~Context();

  // Returns a snapshot, which a rescan does not change.
  std::shared_ptr<const Registry> registry() const;
  void rescan();

  // Drops the cached plans and workspaces, and tells the host to drop the plans that it caches.
  void drop_caches() noexcept;
  void set_trim_callback(void (*drop)(void*), void* user);
  // Drops the caches, and gives the cached memory of every open device back to its driver.
  void trim();

  // Plans a call as the steps of its composite. `given` is the call before it was bound.
  virtual KernelPlan plan_composite(const Registry& registry, Device& device, const Call& given,
                                    const Binding& binding) = 0;

  const Settings settings;
  const Log log;
  const bool launches_block;
  const NestedCalls nested_calls;
  LibraryLoader libraries;
  Trace trace;
  DeviceManager devices;
  // The plans of one-shot calls and of every compiled graph share one budget.
  internal::CacheBudget plan_budget{128 << 20, 4};
  internal::CacheBudget graph_workspace_budget{64 << 20, 2};

 private:
  // Called after a rescan, so that later one-shot calls run the new code.
  virtual void forget_one_shot_plans() noexcept {}
  void discover();

  std::mutex rescan_mutex_;
  mutable std::mutex mutex_;  // guards the members below
  std::shared_ptr<const Registry> registry_;
  std::pair<void (*)(void*), void*> trim_callback_{};
};

}  // namespace oprack::core
