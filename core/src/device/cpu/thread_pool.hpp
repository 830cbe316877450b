// Runs parallel loops on the runtime's own threads, or on a host's executor.
#pragma once

#include <atomic>
#include <optional>

#include "device/cpu/affinity.hpp"
#include "oprack/runtime.h"

namespace oprack::core {

class ThreadPool {
 public:
  // `thread_count` includes the calling thread. An executor's own count replaces it.
  ThreadPool(int thread_count, const oprack_executor* executor);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int thread_count() const { return thread_count_; }
  // Starts every worker, so that no later run() has to. Otherwise run() starts those that it needs.
  void start() noexcept;
  // A caller that finds the pool busy, such as a task of another loop, runs all its tasks itself.
  oprack_status run(int64_t count, oprack_task task, void* context, oprack_error* error) noexcept;

 private:
  class Crew;
  // Returns this process's crew, or null if there is no memory to make it.
  Crew* crew() noexcept;

  int thread_count_;
  const pid_t process_;  // the process that created the pool
  const ProcessorSet processors_ = ProcessorSet::of_process();
  std::optional<oprack_executor> executor_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace oprack::core
