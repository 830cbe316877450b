// Measures a device's memory use, and supplies a host allocator for tests.
#pragma once

#include <atomic>
#include <functional>

#include "oprack/oprack.hpp"

namespace oprack::test {

struct MemoryUse {
  uint64_t live = 0;
  uint64_t cached = 0;
  bool operator==(const MemoryUse&) const = default;
};

inline MemoryUse memory_use(Device device) {
  MemoryUse use;
  check(oprack_device_memory_use(device.handle(), &use.live, &use.cached));
  return use;
}

// A host's allocator. Its memory comes from the same device in another runtime.
class Lender {
 public:
  explicit Lender(Device source) : source_(source) {}

  void serve(Device borrower) {
    const oprack_allocator allocator{sizeof allocator, this, allocate, free};
    check(oprack_device_set_allocator(borrower.handle(), &allocator));
  }
  uint64_t lent_bytes() const { return lent_bytes_; }
  int64_t lent_blocks() const { return lent_blocks_; }

  std::function<bool(uint64_t bytes)> refuses = [](uint64_t) { return false; };

 private:
  static void* allocate(void* user, uint64_t bytes) {
    Lender& self = *static_cast<Lender*>(user);
    void* memory = nullptr;
    if (!self.refuses(bytes)) oprack_device_allocate(self.source_.handle(), bytes, &memory);
    if (!memory) return nullptr;
    self.lent_bytes_ += bytes;
    ++self.lent_blocks_;
    return memory;
  }
  static void free(void* user, void* memory, uint64_t bytes) {
    Lender& self = *static_cast<Lender*>(user);
    if (oprack_device_free(self.source_.handle(), memory) != OPRACK_OK) return;
    self.lent_bytes_ -= bytes;
    --self.lent_blocks_;
  }

  Device source_;
  std::atomic<uint64_t> lent_bytes_ = 0;
  std::atomic<int64_t> lent_blocks_ = 0;
};

}  // namespace oprack::test
