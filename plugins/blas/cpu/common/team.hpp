// Threads that share each item of work, for when whole items would leave many of them idle.
#pragma once

#include "cpu/common/view.hpp"

namespace oprack::blas {

class Team {
 public:
  // Waiting wastes about a quarter of a team's time.
  static constexpr double efficiency = 0.75;

  // Of one thread.
  explicit Team(const sdk::Host& host) : host_(host) {}
  // `round_cost` is that of the work between two waits for the whole team.
  Team(const sdk::Host& host, int64_t items, double round_cost, int64_t most = INT64_MAX)
      : host_(host) {
    const int64_t threads = host.thread_count();
    const int64_t affordable = affordable_tasks(round_cost, std::clamp<int64_t>(most, 1, threads));
    const auto capacity = static_cast<double>(affordable * ceil_div(items, threads));
    if (efficiency * capacity > static_cast<double>(items)) size_ = affordable;
  }

  int64_t size() const { return size_; }
  // Bounds the `worker` of a task.
  int64_t workers() const { return size_ > 1 ? host_.thread_count() : 1; }

  // Items go to threads whole only if the team has no use for the threads.
  Schedule schedule(int64_t items, double item_cost, int64_t scratch_bytes) const {
    return {host_, items, size_ > 1 ? 0 : item_cost, scratch_bytes};
  }

  // Runs `task(index, worker)` for each index below `count`.
  template <class Task>
  void run(int64_t count, const Task& task) const {
    if (size_ > 1 && count > 1) return run_together(count, &task, call<Task>);
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }

  // Runs `task(piece, worker)` for the pieces of `whole`, all but the last of which have `length`.
  template <class Task>
  void run_pieces(Span whole, int64_t length, const Task& task) const {
    run(ceil_div(whole.size(), length), [&](int64_t index, int worker) {
      const int64_t begin = whole.begin + index * length;
      task(Span{begin, std::min(begin + length, whole.end)}, worker);
    });
  }

 private:
  template <class Task>
  static void call(const void* task, int64_t index, int worker) {
    (*static_cast<const Task*>(task))(index, worker);
  }
  // Not a template, so that it is compiled once.
  void run_together(int64_t count, const void* task,
                    void (*invoke)(const void*, int64_t, int)) const {
    host_.parallel_for(count, [=](int64_t index, int worker) { invoke(task, index, worker); });
  }

  sdk::Host host_;
  int64_t size_ = 1;
};

// The cost of reading so many elements once, from a far cache.
template <class T>
constexpr double cost_of_reading(int64_t rows, int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns) * sizeof(T) / 12;
}

}  // namespace oprack::blas
