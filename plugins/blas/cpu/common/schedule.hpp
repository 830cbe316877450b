// The cost model that decides how a kernel uses threads.
//
// A kernel cuts its call into items of work, such as the matrices of a batch. A Schedule gives
// whole items to threads, each with scratch memory. When there are too few items for that, the
// items run one after another and a Team of threads shares the inside of each.
#pragma once

#include "cpu/common/matrix.hpp"
#include "oprack/sdk/kernel.hpp"
#include "oprack/sdk/team.hpp"
#include "oprack/sdk/workspace.hpp"

namespace oprack::blas {

using sdk::array_at;
using sdk::Team;

// Costs are rough counts of cycles, at two vector multiply-adds a cycle.
template <class T>
constexpr double cost_of_products(double count) {
  return count * parts<T> / (2 * lanes<T>);
}

// The cost of reading a matrix once from the level 3 cache.
template <class T>
constexpr double cost_of_reading(int64_t rows, int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns) * sizeof(T) / 12;
}

// How many tasks the work can pay for, up to `limit`.
inline int64_t affordable_tasks(double cost, int64_t limit) {
  constexpr double least_shared_cost = 100'000;  // dwarfs the time to wake a thread
  constexpr double task_cost = 25'000;           // dwarfs the time to wake one more
  if (cost < least_shared_cost) return 1;
  return static_cast<int64_t>(std::clamp(cost / task_cost, 1.0, static_cast<double>(limit)));
}

// The least multiple of `unit` that cuts `total` into at most `count` pieces.
inline int64_t piece_length(int64_t total, int64_t count, int64_t unit) {
  return round_up(std::max<int64_t>(ceil_div(total, std::max<int64_t>(count, 1)), 1), unit);
}

// The size of the data cache at level 1, 2 or 3, or a typical size if the host does not know it.
inline int64_t cache_bytes(const sdk::Host& host, int level) {
  constexpr int64_t usual[] = {32 << 10, 512 << 10, 8 << 20};
  const auto known = static_cast<int64_t>(host.device().cache_bytes[level - 1]);
  return known > 0 ? known : usual[level - 1];
}

// A team spends about a quarter of its time waiting at barriers.
inline constexpr double team_efficiency = 0.75;

// The team of at most `most` threads that should share each of `items` items. It has one thread if
// whole items would keep the threads busier. `round_cost` is the work between two barriers.
inline Team team_for(const sdk::Host& host, int64_t items, double round_cost,
                     int64_t most = INT64_MAX) {
  const int64_t threads = host.thread_count();
  const int64_t affordable = affordable_tasks(round_cost, std::clamp<int64_t>(most, 1, threads));
  const auto capacity = static_cast<double>(affordable * ceil_div(items, threads));
  return Team(host, team_efficiency * capacity > static_cast<double>(items) ? affordable : 1);
}

class Schedule {
 public:
  // Scratch memory up to this size lies on the stack, and needs no workspace. A kernel's other
  // frames take at most 16 KiB, so a 64 KiB stack leaves 24 KiB for the core and the host.
  static constexpr int64_t stack_bytes = 24 << 10;

  explicit Schedule(const sdk::Host& host) : tasks_(host) {}
  // `scratch_bytes` is what one item needs.
  Schedule(const sdk::Host& host, int64_t items, double item_cost, int64_t scratch_bytes)
      : tasks_(host, task_count(host.thread_count(), items, item_cost)),
        items_(items),
        scratch_bytes_(scratch_bytes) {}
  // If `team` has several threads, the items run in turn on the calling thread.
  Schedule(const Team& team, int64_t items, double item_cost, int64_t scratch_bytes)
      : Schedule(team.host(), items, team.size() > 1 ? 0 : item_cost, scratch_bytes) {}

  uint64_t workspace_bytes() const {
    return scratch_bytes_ <= stack_bytes ? 0 : scratch_bytes_ * tasks_.size();
  }

  // Calls `body(item, scratch)` for each item.
  template <class Body>
  void run(const sdk::Launch& launch, Body body) const {
    // If the lambda were inlined for the serial case, the threaded case would have two such frames.
    tasks_.share(
        items_, [&](int64_t first, int64_t end, int slot) __attribute__((noinline)) {
          alignas(line_bytes) char stack[stack_bytes];
          const bool fits = scratch_bytes_ <= stack_bytes;
          char* const scratch = fits ? stack : launch.workspace<char>() + slot * scratch_bytes_;
          for (int64_t item = first; item < end; ++item) body(item, scratch);
        });
  }

 private:
  // Several tasks for each thread even out the threads' speeds, provided that each gets as many.
  static int64_t task_count(int64_t threads, int64_t items, double item_cost) {
    const int64_t tasks = affordable_tasks(item_cost * static_cast<double>(items),
                                           threads > 1 ? std::min(items, 16 * threads) : 1);
    return tasks > threads && tasks < items ? tasks - tasks % threads : tasks;
  }

  Team tasks_;
  int64_t items_ = 0;
  int64_t scratch_bytes_ = 0;
};

// A kernel that holds an `Implementation<T>` for the output's compute type.
template <template <class> class Implementation>
class ForComputeType {
 public:
  explicit ForComputeType(const sdk::Request& request) {
    with_compute_type(request.output().dtype, [&]<class T>(T) {
      auto made = std::make_shared<const Implementation<T>>(request);
      workspace_bytes_ = made->workspace_bytes();
      held_bytes_ = sizeof(Implementation<T>);
      implementation_ = std::move(made);
      launch_ = [](const void* self, const sdk::Launch& launch) {
        static_cast<const Implementation<T>*>(self)->launch(launch);
      };
    });
  }

  uint64_t workspace_bytes() const { return workspace_bytes_; }
  uint64_t held_bytes() const { return held_bytes_; }
  void launch(const sdk::Launch& launch) const { launch_(implementation_.get(), launch); }

 private:
  std::shared_ptr<const void> implementation_;
  void (*launch_)(const void*, const sdk::Launch&) = nullptr;
  uint64_t workspace_bytes_ = 0, held_bytes_ = 0;
};

}  // namespace oprack::blas
