// The services that the core offers to a pack.
#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "oprack/abi/host.h"
#include "oprack/sdk/error.hpp"

namespace oprack::sdk {

// A Host is cheap to copy, and a plan may keep one.
class Host {
 public:
  explicit Host(const oprack_host& raw) : raw_(&raw) {}

  const oprack_host* raw() const { return raw_; }
  const oprack_device_info& device() const { return *raw_->device; }
  int thread_count() const { return raw_->thread_count; }
  const char* setting(const char* key) const { return raw_->setting(raw_, key); }

  template <class... Parts>
  void log(oprack_log_level level, const Parts&... parts) const {
    raw_->log(raw_, level, concat(parts...).c_str());
  }

  // Declines the request if the device lacks the extension.
  template <class Table>
  const Table& extension(const char* name) const {
    const void* table = raw_->extension(raw_, name);
    if (!table) unsupported("the ", device().kind, " driver lacks the extension ", name);
    return *static_cast<const Table*>(table);
  }

  // Returns the number of tasks to cut `work` into, given that a task needs `least_work` to be
  // worth waking a thread. Each thread gets up to eight tasks, which balances the load, and all get
  // the same number.
  int64_t task_count(int64_t work, int64_t least_work) const {
    const int64_t threads = thread_count();
    const int64_t tasks = threads > 1 ? std::clamp<int64_t>(work / least_work, 1, 8 * threads) : 1;
    return tasks > threads ? tasks - tasks % threads : tasks;
  }

  // Runs `task(index, worker)` for each index below `count`. A task may throw.
  template <class Task>
  void parallel_for(int64_t count, Task task) const {
    if (count == 1) return task(int64_t{0}, 0);
    const oprack_task run = [](void* context, int64_t index, int32_t worker, oprack_error* error) {
      return guard(error, [&] { (*static_cast<Task*>(context))(index, worker); });
    };
    checked(raw_->parallel_for, raw_, count, run, &task);
  }

  // Allocates device memory for a plan to keep, and fills it from `contents` if that is given.
  std::shared_ptr<void> allocate(uint64_t bytes, const void* contents = nullptr) const {
    void* address = nullptr;
    checked(raw_->allocate, raw_, bytes, &address);
    std::shared_ptr<void> memory(address, [host = raw_](void* held) { host->free(host, held); });
    if (contents) checked(raw_->upload, raw_, address, contents, bytes);
    return memory;
  }

 private:
  const oprack_host* raw_;
};

}  // namespace oprack::sdk
