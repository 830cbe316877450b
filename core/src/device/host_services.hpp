// The table of services that the core lends to packs and drivers.
#pragma once

#include <utility>

#include "oprack/abi/host.h"

namespace oprack::core {

class Context;
class Device;

oprack_host host_services(Device& device);

// Adds up the memory that a kernel takes through the host's services while this thread plans it.
// Tallies nest as plans do, and only the innermost counts.
class PlanningTally {
 public:
  PlanningTally() : outer_(std::exchange(innermost_, this)) {}
  PlanningTally(const PlanningTally&) = delete;
  PlanningTally& operator=(const PlanningTally&) = delete;
  ~PlanningTally() { innermost_ = outer_; }

  static void add(uint64_t bytes) {
    if (innermost_) innermost_->bytes_ += bytes;
  }
  uint64_t bytes() const { return bytes_; }

 private:
  static inline thread_local PlanningTally* innermost_ = nullptr;
  PlanningTally* outer_;
  uint64_t bytes_ = 0;
};

// A table that offers only `setting`. The CPU's driver opens with it, before any device exists.
oprack_host settings_service(Context& context);

}  // namespace oprack::core
