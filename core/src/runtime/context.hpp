// Everything of a runtime that its tensors, streams and plans need, and so keep alive.
#pragma once

#include <memory>
#include <mutex>

#include "device/device_manager.hpp"
#include "dispatch/plan_cache.hpp"
#include "pack/library_loader.hpp"
#include "pack/registry.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"
#include "runtime/trace.hpp"

namespace oprack::core {

// Only the handles of the public API own a context, so nothing inside it can form a cycle.
class Context : public std::enable_shared_from_this<Context> {
 public:
  explicit Context(const oprack_options& options);
  ~Context();

  // A snapshot, which a rescan does not change.
  std::shared_ptr<const Registry> registry() const;
  void rescan();

  const Settings settings;
  const Log log;
  const bool launches_block;
  LibraryLoader libraries;
  Trace trace;
  PlanCache plans;
  DeviceManager devices;

 private:
  std::mutex rescan_mutex_;
  mutable std::mutex registry_mutex_;
  std::shared_ptr<const Registry> registry_;
};

}  // namespace oprack::core
