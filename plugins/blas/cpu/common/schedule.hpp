// Shares items of work among threads, and gives each task its scratch memory.
#pragma once

#include "cpu/common/matrix.hpp"
#include "oprack/sdk/kernel.hpp"

namespace oprack::blas {

// Costs are rough counts of cycles, at two vector multiply-adds a cycle.
template <class T>
constexpr double cost_of_products(double count) {
  return count * parts<T> / (2 * lanes<T>);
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

// Bytes of data cache at level 1, 2 or 3.
inline int64_t cache_bytes(const sdk::Host& host, int level) {
  constexpr int64_t usual[] = {32 << 10, 512 << 10, 8 << 20};
  const auto known = static_cast<int64_t>(host.device().cache_bytes[level - 1]);
  return known > 0 ? known : usual[level - 1];
}

// Lays arrays out in a task's scratch memory.
class ScratchLayout {
 public:
  // Returns the array's offset in bytes.
  template <class T>
  int64_t add(int64_t count) {
    const int64_t size = round_up(count * static_cast<int64_t>(sizeof(T)), line_bytes);
    return std::exchange(bytes_, bytes_ + size);
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

template <class T>
T* array_at(char* scratch, int64_t offset) {
  return reinterpret_cast<T*>(scratch + offset);
}

class Schedule {
 public:
  // Scratch memory up to this size lies on the stack, and needs no workspace.
  static constexpr int64_t stack_bytes = 48 << 10;

  explicit Schedule(const sdk::Host& host) : host_(host) {}
  Schedule(const sdk::Host& host, int64_t items, double item_cost, int64_t scratch_bytes)
      : host_(host), items_(items), scratch_bytes_(scratch_bytes) {
    // Several tasks for each thread even out their speeds, as long as the shares stay equal.
    const int64_t threads = host.thread_count();
    tasks_ = affordable_tasks(item_cost * static_cast<double>(items),
                              threads > 1 ? std::min(items, 16 * threads) : 1);
    if (tasks_ > threads && tasks_ < items) tasks_ -= tasks_ % threads;
  }

  uint64_t workspace_bytes() const {
    if (scratch_bytes_ <= stack_bytes) return 0;
    return scratch_bytes_ * std::min<int64_t>(tasks_, host_.thread_count());
  }

  // Calls `body(item, scratch)` for each item.
  template <class Body>
  void run(const sdk::Launch& launch, Body body) const {
    host_.parallel_for(tasks_, [&](int64_t task, int worker) {
      alignas(line_bytes) char stack[stack_bytes];
      const int64_t slot = tasks_ <= host_.thread_count() ? task : worker;
      char* scratch =
          scratch_bytes_ <= stack_bytes ? stack : launch.workspace<char>() + slot * scratch_bytes_;
      const int64_t first = tasks_ == 1 ? 0 : items_ * task / tasks_;
      const int64_t end = tasks_ == 1 ? items_ : items_ * (task + 1) / tasks_;
      for (int64_t item = first; item < end; ++item) body(item, scratch);
    });
  }

 private:
  sdk::Host host_;
  int64_t items_ = 0;
  int64_t tasks_ = 1;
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
      implementation_ = std::move(made);
      launch_ = [](const void* self, const sdk::Launch& launch) {
        static_cast<const Implementation<T>*>(self)->launch(launch);
      };
    });
  }

  uint64_t workspace_bytes() const { return workspace_bytes_; }
  void launch(const sdk::Launch& launch) const { launch_(implementation_.get(), launch); }

 private:
  std::shared_ptr<const void> implementation_;
  void (*launch_)(const void*, const sdk::Launch&) = nullptr;
  uint64_t workspace_bytes_ = 0;
};

}  // namespace oprack::blas
