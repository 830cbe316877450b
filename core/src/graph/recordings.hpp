// Has the device record the calls of a schedule that repeat, so that each replays as one launch.
// A recording is tied to its addresses and scalars, and making it costs as much as many launches.
// So the first call on new buffers is only remembered, and is launched step by step.
#pragma once

#include <span>

#include "device/device.hpp"
#include "oprack/abi/replay.h"
#include "oprack/internal/lru_cache.hpp"

namespace oprack::core::graph {

// When to record a call that has no recording.
enum class Recording { never, on_repeat, now };

class Recordings {
 public:
  struct Call {
    std::span<const uintptr_t> addresses;
    std::span<const oprack_scalar> scalars;
    oprack_queue_function queue;
    void* context;
  };

  Recordings(Device& device, const oprack_replay& replay) : device_(device), replay_(replay) {}

  // An estimate of the memory that a full set of recordings keeps. The player counts it as its own.
  static uint64_t most_bytes(size_t launch_count) { return capacity * launch_count * (2 << 10); }

  // Returns null if the call is to be launched step by step. The device must be current. The
  // recording is valid until the next call.
  void* find(const Call& call, Recording when);
  void launch(void* recording, void* stream) const {
    sdk::checked(replay_.launch, recording, stream);
  }
  bool has_failed() const { return has_failed_; }

 private:
  static constexpr size_t capacity = 16;

  void* record(const Call& call);

  Device& device_;
  const oprack_replay& replay_;
  internal::CacheBudget budget_{UINT64_MAX};
  internal::LruCache<char> calls_{budget_, capacity};
  char seen_once_ = 0;  // its address is the value of a call that has no recording yet
  internal::Key key_;
  bool has_failed_ = false;
};

}  // namespace oprack::core::graph
