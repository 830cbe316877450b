// Work stealing that gives each thread mostly consecutive items, so that an item can reuse the
// packed panels that the previous item left in scratch memory.
#pragma once

#include <atomic>

#include "cpu/common/schedule.hpp"

namespace oprack::blas {

// Each task works through its own stretch of the items, and then steals from the other stretches.
class Stretches {
 public:
  static constexpr int64_t no_item = -1;

  Stretches(const sdk::Host& host, int64_t items, int64_t tasks, int64_t scratch_bytes)
      : host_(host), items_(items), tasks_(tasks), task_bytes_(line_bytes + scratch_bytes) {}

  uint64_t workspace_bytes() const { return tasks_ * task_bytes_; }

  // Calls `body(item, previous, scratch)` for each item. `previous` is the item that last used this
  // scratch memory, or `no_item`.
  template <class Body>
  void run(const sdk::Launch& launch, Body body) const {
    char* const workspace = launch.workspace<char>();
    const auto next_in = [&](int64_t stretch) {
      return std::atomic_ref(*array_at<int64_t>(workspace, stretch * task_bytes_));
    };
    for (int64_t stretch = 0; stretch < tasks_; ++stretch) {
      next_in(stretch).store(start_of(stretch), std::memory_order_relaxed);
    }
    host_.parallel_for(tasks_, [&](int64_t task, int /*worker*/) {
      char* const scratch = workspace + task * task_bytes_ + line_bytes;
      int64_t previous = no_item;
      for (int64_t i = 0; i < tasks_; ++i) {
        const int64_t stretch = (task + i) % tasks_, end = start_of(stretch + 1);
        const std::atomic_ref<int64_t> next = next_in(stretch);
        while (next < end) {
          if (const int64_t item = next++; item < end) {
            body(item, std::exchange(previous, item), scratch);
          }
        }
      }
    });
  }

 private:
  int64_t start_of(int64_t stretch) const { return items_ * stretch / tasks_; }

  sdk::Host host_;
  int64_t items_, tasks_;
  int64_t task_bytes_;  // a cache line for the stretch's counter, then the scratch memory
};

}  // namespace oprack::blas
