// Scratch memory for the tasks of pointwise programs. Those programs have no workspace, a launch
// may neither allocate nor lock, and a thread's stack may be small. So the engine sets aside about
// one arena for each processor while planning, and a task claims an arena with one atomic exchange.
#pragma once

#include <sched.h>

#include <atomic>
#include <memory>
#include <vector>

#include "device/cpu/pointwise/copy.hpp"

namespace oprack::core {

// Only the pages that a task touches become resident.
struct alignas(cache_line) TaskArena {
  char bytes[576 << 10];
};

class ArenaPool {
 public:
  explicit ArenaPool(int count) : claims_(count), arenas_(new TaskArena[count]) {}

  // Holds an arena for a scope.
  class Lease {
   public:
    explicit Lease(ArenaPool& pool) {
      // Starting from the processor's number usually finds the arena that is in its cache.
      const size_t first = std::max(sched_getcpu(), 0), count = pool.claims_.size();
      for (size_t step = 0; step < count; ++step) {
        const size_t index = (first + step) % count;
        if (pool.claims_[index].is_taken.exchange(true, std::memory_order_acquire)) continue;
        claim_ = &pool.claims_[index].is_taken;
        arena_ = &pool.arenas_[index];
        return;
      }
      // More threads are in tasks than there are processors. Allocating is better than waiting.
      arena_ = new TaskArena;
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { claim_ ? claim_->store(false, std::memory_order_release) : delete arena_; }

    char* bytes() const { return arena_->bytes; }

   private:
    std::atomic<bool>* claim_ = nullptr;
    TaskArena* arena_ = nullptr;
  };

 private:
  struct alignas(cache_line) Claim {
    std::atomic<bool> is_taken = false;
  };

  std::vector<Claim> claims_;
  std::unique_ptr<TaskArena[]> arenas_;
};

}  // namespace oprack::core
