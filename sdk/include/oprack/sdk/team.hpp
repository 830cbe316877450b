// Shares the loops of a CPU kernel among the runtime's threads. A plan chooses the size of its
// team once, so that it can size its workspace and so that every launch divides the work alike.
#pragma once

#include "oprack/sdk/host.hpp"

namespace oprack::sdk {

class Team {
 public:
  // This many moves of an element take far longer than waking a thread does.
  static constexpr int64_t least_task_work = 1 << 16;

  // `share` cuts a loop into at most `tasks` ranges. A team of one task wakes no thread.
  explicit Team(const Host& host, int64_t tasks = 1) : host_(host), tasks_(tasks) {}

  // A team for about `work` moves of an element. It has as many threads as that work pays for.
  static Team for_work(const Host& host, int64_t work) {
    return Team(host, host.task_count(work, least_task_work));
  }

  const Host& host() const { return host_; }
  // The number of threads that work at once. The `slot` that `share` passes is below it.
  int64_t size() const { return std::min<int64_t>(tasks_, host_.thread_count()); }
  // The `worker` that `run` passes is below this.
  int64_t workers() const { return size() > 1 ? host_.thread_count() : 1; }

  // Calls `body(begin, end, slot)` on ranges that together cover `count` items. No two calls hold
  // the same slot at once, so the slot can pick a slice of the workspace.
  template <class Body>
  void share(int64_t count, Body body) const {
    const int64_t tasks = std::clamp<int64_t>(count, 1, tasks_);
    if (tasks == 1) return body(int64_t{0}, count, 0);
    // With fewer tasks than threads, numbering the slots by task needs fewer of them.
    const bool slot_is_task = tasks_ <= host_.thread_count();
    host_.parallel_for(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks,
           slot_is_task ? static_cast<int>(task) : worker);
    });
  }

  // Calls `task(index, worker)` for each index below `count`, on whichever thread is free.
  template <class Task>
  void run(int64_t count, const Task& task) const {
    if (size() > 1 && count > 1) return run_together(count, &task, call<Task>);
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }

 private:
  template <class Task>
  static void call(const void* task, int64_t index, int worker) {
    (*static_cast<const Task*>(task))(index, worker);
  }
  // This is not a template, so that the threaded path is compiled once for all tasks.
  void run_together(int64_t count, const void* task,
                    void (*invoke)(const void*, int64_t, int)) const {
    host_.parallel_for(count, [=](int64_t index, int worker) { invoke(task, index, worker); });
  }

  Host host_;
  int64_t tasks_;
};

}  // namespace oprack::sdk
