// The part of a runtime that its devices, tensors, streams and plans use. `Runtime` derives from
// it and adds the layers above, which the layers below reach only through the hooks here.
#pragma once

#include <memory>
#include <mutex>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "device/device_manager.hpp"
#include "device/trace.hpp"
#include "pack/library_loader.hpp"
#include "pack/registry.hpp"

namespace oprack::core {

// The host services with which one operator's kernel calls another operator.
struct NestedCalls {
  decltype(oprack_host::plan_nested) plan;
  decltype(oprack_host::launch_nested) launch;
  decltype(oprack_host::destroy_nested) destroy;
};

// Only the handles of the public API own a context, so nothing inside it can form a cycle.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const oprack_options& options, NestedCalls calls);
  virtual ~Context();

  // Returns a snapshot, which a rescan does not change.
  std::shared_ptr<const Registry> registry() const;
  void rescan();
  // Drops the cached plans, after a rescan or when memory is short.
  virtual void drop_plans() noexcept {}

  const Settings settings;
  const Log log;
  const bool launches_block;
  const NestedCalls nested_calls;
  LibraryLoader libraries;
  Trace trace;
  DeviceManager devices;

 private:
  void discover();

  std::mutex rescan_mutex_;
  mutable std::mutex registry_mutex_;
  std::shared_ptr<const Registry> registry_;
};

}  // namespace oprack::core
