// Remembers the latest calls of a schedule, and has the device record those that come again.
// A recording holds its addresses, and making one costs more than many launches do. So a call on
// new buffers is launched step by step.
#pragma once

#include <array>
#include <span>

#include "device/device.hpp"
#include "oprack/abi/replay.h"

namespace oprack::core::graph {

// When a call that has no recording gets one.
enum class Recording { never, on_repeat, now };

class Recordings {
 public:
  struct Call {
    std::span<const uintptr_t> addresses;
    std::span<const oprack_scalar> scalars;
    oprack_queue_function queue;
    void* context;
  };

  // Every call has the sizes of `example`.
  Recordings(Device& device, const oprack_replay& replay, const Call& example);
  Recordings(const Recordings&) = delete;
  Recordings& operator=(const Recordings&) = delete;
  ~Recordings();

  // Null if the call is to be launched step by step. The device is current.
  void* find(const Call& call, Recording when);
  void launch(void* recording, void* stream) const {
    sdk::checked(replay_.launch, recording, stream);
  }
  bool has_failed() const { return has_failed_; }

 private:
  struct Entry {
    std::vector<uintptr_t> addresses;
    std::vector<oprack_scalar> scalars;
    uint64_t last_use = 0;  // 0 while it is vacant
    void* recording = nullptr;
  };

  void record(Entry& entry, const Call& call);

  Device& device_;
  const oprack_replay& replay_;
  std::array<Entry, 16> entries_;
  uint64_t clock_ = 0;
  bool has_failed_ = false;
};

}  // namespace oprack::core::graph
