// Spreads tasks over threads: the pool's own, which start on first need, or a host's.
#pragma once

#include <atomic>
#include <optional>

#include "oprack/runtime.h"

namespace oprack::core {

class ThreadPool {
 public:
  // `thread_count` counts the calling thread, and gives way to the executor's if there is one.
  ThreadPool(int thread_count, const oprack_executor* executor);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int thread_count() const { return thread_count_; }
  // A caller that finds the pool busy, as a task does, runs its tasks itself.
  oprack_status run(int64_t count, oprack_task task, void* context, oprack_error* error) noexcept;

 private:
  class Crew;
  // Null if there is no memory for one.
  Crew* crew() noexcept;

  int thread_count_;
  std::optional<oprack_executor> executor_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace oprack::core
