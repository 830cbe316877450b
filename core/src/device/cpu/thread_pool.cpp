// The workers spin briefly after a job, since another often follows, and then sleep. Each begins
// with the same tasks in every job, so a repeated call finds its operands in that core's cache.
#include "device/cpu/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <csignal>
#include <memory>
#include <span>
#include <vector>

#include "device/cpu/clock.hpp"
#include "oprack/sdk/error.hpp"
#include "oprack/sdk/growth.hpp"

namespace oprack::core {
namespace {

constexpr double spin_seconds = 100e-6;
// While a job still runs. A factorisation has dozens of uneven ones in a row, and before each the
// caller would have to wake the sleepers, one at a time.
constexpr double longest_spin_seconds = 2e-3;

// A number that one thread at a time can wait on. The futex is used directly because it has no
// state that a fork could leave locked.
class alignas(64) Signal {
 public:
  std::atomic<int32_t> value = 0;

  void wait_while(int32_t seen, const std::atomic<bool>& job_runs) {
    // A thread that woke too late for one job spins again, to be in time for the next.
    while (!spin_while(seen, job_runs)) {
      ++sleepers_;
      if (value == seen) futex(FUTEX_WAIT_PRIVATE, seen);
      --sleepers_;
    }
  }

  void set(int32_t next) {
    value = next;
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  // Says whether the value changed in time.
  bool spin_while(int32_t seen, const std::atomic<bool>& job_runs) const {
    const double start = seconds_now();
    double deadline = start + spin_seconds;
    for (uint32_t spins = 1; value.load(std::memory_order_acquire) == seen; ++spins) {
      relax();
      if (spins % 64 != 0) continue;
      const double now = seconds_now();
      if (now < start + spin_seconds) continue;
      if (job_runs.load(std::memory_order_relaxed)) deadline = now + spin_seconds;
      if (now >= std::min(deadline, start + longest_spin_seconds)) return false;
      sched_yield();  // the thread that is awaited may want this core
    }
    return true;
  }

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  void futex(int operation, int32_t argument) {
    syscall(SYS_futex, &value, operation, argument, nullptr, nullptr, 0);
  }

  std::atomic<int32_t> sleepers_ = 0;
};

// Of n queues, the qth holds tasks q, q + n, q + 2n and so on.
struct alignas(64) Queue {
  std::atomic<int64_t> next = 0;
};

class Job {
 public:
  Job(int64_t count, oprack_task task, void* context, oprack_error* error)
      : count_(count), task_(task), context_(context), error_(error) {}

  void deal_into(std::span<Queue> queues) {
    queues_ = queues;
    for (int64_t q = 0; q < std::ssize(queues); ++q) {
      queues[q].next.store(q, std::memory_order_relaxed);
    }
  }

  // A task's bits must not depend on which thread ran it, so each takes the caller's mode.
  void share_floating_point_mode() { std::fegetenv(&mode_); }
  void help(int32_t worker) noexcept {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&mode_);
    work(worker);
    std::fesetenv(&own);
  }

  // Empties the worker's own queue, and then the others'.
  void work(int32_t worker) noexcept {
    const int64_t step = std::ssize(queues_);
    for (int64_t i = 0; i < step; ++i) {
      std::atomic<int64_t>& next = queues_[(worker + i) % step].next;
      while (next < count_ && status_ == OPRACK_OK) {
        if (const int64_t index = next.fetch_add(step); index < count_) run_task(index, worker);
      }
    }
  }

  oprack_status status() const { return status_; }

 private:
  void run_task(int64_t index, int32_t worker) noexcept {
    oprack_error error;
    error.message[0] = '\0';
    oprack_status status = OPRACK_OK;
    try {
      status = task_(context_, index, worker, &error);
    } catch (...) {
      status = sdk::report_exception(&error);
    }
    oprack_status none = OPRACK_OK;
    if (status != OPRACK_OK && status_.compare_exchange_strong(none, status)) *error_ = error;
  }

  Queue only_queue_;
  std::span<Queue> queues_{&only_queue_, 1};
  const int64_t count_;
  const oprack_task task_;
  void* const context_;
  oprack_error* const error_;
  std::fenv_t mode_{};
  std::atomic<oprack_status> status_ = OPRACK_OK;
};

// A thread of the pool.
class Helper {
 public:
  bool start(int32_t worker, const std::atomic<bool>& job_runs) {
    worker_ = worker;
    job_runs_ = &job_runs;
    return pthread_create(&thread_, nullptr, serve, this) == 0;
  }
  void stop() {
    state_.set(closing);
    pthread_join(thread_, nullptr);
  }

  void offer(Job& job) {
    job_ = &job;
    state_.set(offered);
  }
  // Waits for the thread if it took the job, but not if it is still waking up.
  void withdraw() {
    int32_t state = state_.value;
    if (state == offered && state_.value.compare_exchange_strong(state, idle)) return;
    if (state == working) state_.wait_while(working, *job_runs_);
  }

 private:
  enum : int32_t { idle, offered, working, closing };

  static void* serve(void* self) {
    pthread_setname_np(pthread_self(), "oprack-worker");
    Helper& helper = *static_cast<Helper*>(self);
    for (int32_t state = idle; state != closing;) {
      helper.state_.wait_while(idle, *helper.job_runs_);
      state = offered;
      if (!helper.state_.value.compare_exchange_strong(state, working)) continue;
      helper.job_->help(helper.worker_);
      helper.state_.set(idle);
    }
    return nullptr;
  }

  Signal state_;
  Job* job_ = nullptr;
  const std::atomic<bool>* job_runs_ = nullptr;  // any of the crew's
  int32_t worker_ = 0;
  pthread_t thread_{};
};

void run_on_executor(const oprack_executor& executor, Job& job, int32_t workers) {
  struct Shared {
    Job& job;
    int32_t workers;
    std::atomic<int32_t> arrived = 0;
  } shared{job, workers};
  const auto help = [](void* context) {
    Shared& all = *static_cast<Shared*>(context);
    if (const int32_t worker = all.arrived++; worker < all.workers) all.job.help(worker);
  };
  job.share_floating_point_mode();
  executor.run(executor.user, workers, help, &shared);
  job.work(0);  // in case the executor had no thread to spare
}

}  // namespace

// The threads of one process. A forked child has none of them, so it makes a new crew.
class ThreadPool::Crew {
 public:
  Crew(int thread_count, Crew* parents)
      : parents_(parents), queues_(thread_count), helpers_(thread_count - 1) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    for (int i = 0; i < started_ && is_in_this_process(); ++i) helpers_[i].stop();
    delete parents_;
  }

  bool is_in_this_process() const { return process_ == getpid(); }
  void disown_parents() { parents_ = nullptr; }

  void run(Job& job, int helper_count) noexcept {
    if (is_busy_.exchange(true, std::memory_order_acquire)) return job.work(0);
    const std::span<Helper> helpers = hire(helper_count);
    job.share_floating_point_mode();
    job.deal_into(std::span(queues_).first(helpers.size() + 1));
    for (Helper& helper : helpers) helper.offer(job);
    job.work(0);
    for (Helper& helper : helpers) helper.withdraw();
    is_busy_.store(false, std::memory_order_release);
  }

 private:
  // Gives fewer if threads cannot be had.
  std::span<Helper> hire(int wanted) noexcept {
    if (started_ < wanted) {
      // The host's signal handlers belong on the host's threads; faults must still reach them.
      sigset_t blocked, previous;
      sigfillset(&blocked);
      for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
      pthread_sigmask(SIG_BLOCK, &blocked, &previous);
      while (started_ < wanted && helpers_[started_].start(started_ + 1, is_busy_)) ++started_;
      pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    }
    return std::span(helpers_).first(std::min(started_, wanted));
  }

  const pid_t process_ = getpid();
  Crew* parents_;  // from before a fork
  std::atomic<bool> is_busy_ = false;
  std::vector<Queue> queues_;  // by worker; the caller is worker 0
  std::vector<Helper> helpers_;
  int started_ = 0;
};

ThreadPool::ThreadPool(int thread_count, const oprack_executor* executor)
    : thread_count_(thread_count) {
  if (!executor) return;
  executor_ = sdk::at_current_size(executor);
  if (!executor_->run || executor_->thread_count < 1) {
    sdk::invalid_argument("an executor needs a run function and a thread_count of 1 or more");
  }
  thread_count_ = executor_->thread_count;
}

ThreadPool::~ThreadPool() { delete crew_.load(); }

ThreadPool::Crew* ThreadPool::crew() noexcept {
  Crew* current = crew_;
  if (current && current->is_in_this_process()) return current;
  std::unique_ptr<Crew> fresh;
  oprack_error ignored;
  sdk::guard(&ignored, [&] { fresh = std::make_unique<Crew>(thread_count_, current); });
  if (!fresh || crew_.compare_exchange_strong(current, fresh.get())) return fresh.release();
  fresh->disown_parents();
  return current;
}

oprack_status ThreadPool::run(int64_t count, oprack_task task, void* context,
                              oprack_error* error) noexcept {
  const auto workers = static_cast<int32_t>(std::min<int64_t>(count, thread_count_));
  Job job(count, task, context, error);
  if (workers > 1 && executor_) {
    run_on_executor(*executor_, job, workers);
  } else if (Crew* own = workers > 1 ? crew() : nullptr) {
    own->run(job, workers - 1);
  } else {
    job.work(0);
  }
  return job.status();
}

}  // namespace oprack::core
