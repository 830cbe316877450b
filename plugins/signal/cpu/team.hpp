// Shares loops among some of the runtime's threads.
#pragma once

#include "oprack/sdk/host.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::signal::cpu {

class Team {
 public:
  // A team for about `work` moves of an element: all threads, or one if more would not pay.
  Team(const sdk::Host& host, int64_t work)
      : host_(host), tasks_(host.task_count(work, task_work)) {}

  const sdk::Host& host() const { return host_; }
  Team alone() const { return {host_, 0}; }
  // Each worker is below this.
  int size() const { return static_cast<int>(std::min<int64_t>(tasks_, host_.thread_count())); }

  // Calls `body(begin, end, worker)` on ranges that together cover `count` items.
  template <class Body>
  void share(int64_t count, Body body) const {
    const int64_t tasks = std::clamp<int64_t>(count, 1, tasks_);
    // With fewer tasks than threads the host's workers are too many to have scratch memory each.
    const bool task_is_worker = tasks_ <= host_.thread_count();
    host_.parallel_for(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks,
           task_is_worker ? static_cast<int>(task) : worker);
    });
  }

 private:
  static constexpr int64_t task_work = 1 << 16;  // dwarfs the time to wake a thread

  sdk::Host host_;
  int64_t tasks_;
};

}  // namespace oprack::signal::cpu
