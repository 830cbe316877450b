// The workers spin briefly after a job, since another often follows, and then sleep.
#include "device/cpu/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <vector>

#include "device/cpu/clock.hpp"
#include "oprack/sdk/error.hpp"
#include "oprack/sdk/growth.hpp"

namespace oprack::core {
namespace {

constexpr double spin_seconds = 100e-6;

// A number that threads can wait on. The futex is used directly because it can wake just so many
// threads, and has no state that a fork could leave locked.
class alignas(64) Signal {
 public:
  std::atomic<int32_t> value = 0;

  void wait_while(int32_t seen) {
    const double deadline = seconds_now() + spin_seconds;
    for (int spins = 1; value.load(std::memory_order_acquire) == seen; ++spins) {
      if (spins % 64 != 0 || seconds_now() < deadline) {
        relax();
        continue;
      }
      ++sleepers_;
      while (value == seen) futex(FUTEX_WAIT_PRIVATE, seen);
      --sleepers_;
    }
  }

  void wake(int32_t count) {
    if (sleepers_ > 0) futex(FUTEX_WAKE_PRIVATE, count);
  }

 private:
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

class Job {
 public:
  Job(int64_t count, int32_t worker_limit, oprack_task task, void* context, oprack_error* error)
      : count_(count), worker_limit_(worker_limit), task_(task), context_(context), error_(error) {}

  // A task's bits must not depend on which thread ran it, so each takes the caller's mode.
  void share_floating_point_mode() { std::fegetenv(&mode_); }
  void help() noexcept {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&mode_);
    work();
    std::fesetenv(&own);
  }

  void work() noexcept {
    const int32_t worker = next_worker_++;
    if (worker >= worker_limit_) return;
    for (int64_t index = next_index_++; index < count_; index = next_index_++) {
      oprack_error error;
      error.message[0] = '\0';
      oprack_status status = OPRACK_OK;
      try {
        status = task_(context_, index, worker, &error);
      } catch (...) {
        status = sdk::report_exception(&error);
      }
      if (status == OPRACK_OK) continue;
      if (oprack_status none = OPRACK_OK; status_.compare_exchange_strong(none, status))
        *error_ = error;
      next_index_ = count_;
    }
  }

  oprack_status status() const { return status_; }

 private:
  const int64_t count_;
  const int32_t worker_limit_;
  const oprack_task task_;
  void* const context_;
  oprack_error* const error_;
  std::fenv_t mode_{};
  std::atomic<int64_t> next_index_ = 0;
  std::atomic<int32_t> next_worker_ = 0;
  std::atomic<oprack_status> status_ = OPRACK_OK;
};

}  // namespace

// The threads of one process. A forked child has none of them, so it makes a new crew.
class ThreadPool::Crew {
 public:
  explicit Crew(Crew* parents) : parents_(parents) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    if (is_in_this_process()) {
      seats_.value = closing;
      seats_.wake(INT32_MAX);
      for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
    }
    delete parents_;
  }

  bool is_in_this_process() const { return process_ == getpid(); }
  void disown_parents() { parents_ = nullptr; }

  void run(Job& job, int helper_count) noexcept {
    if (is_busy_.exchange(true, std::memory_order_acquire)) return job.work();
    const int32_t offered = hire(helper_count);
    job.share_floating_point_mode();
    job_ = &job;
    finished_.value = 0;
    seats_.value = offered;
    seats_.wake(offered);
    job.work();
    // The caller waits only for workers that came in time, not for those still waking up.
    const int32_t taken = offered - seats_.value.exchange(0);
    for (int32_t seen = 0; (seen = finished_.value) < taken;) finished_.wait_while(seen);
    is_busy_.store(false, std::memory_order_release);
  }

 private:
  static constexpr int32_t closing = -1;

  // Returns how many workers there are for the job, which is fewer if threads cannot be had.
  int hire(int wanted) noexcept {
    if (std::ssize(threads_) >= wanted) return wanted;
    // The host's signal handlers belong on the host's threads; faults must still reach them.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    oprack_error ignored;
    sdk::guard(&ignored, [&] {
      threads_.reserve(wanted);
      for (pthread_t thread{};
           std::ssize(threads_) < wanted && pthread_create(&thread, nullptr, serve, this) == 0;) {
        threads_.push_back(thread);
      }
    });
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return static_cast<int>(threads_.size());
  }

  static void* serve(void* self) {
    pthread_setname_np(pthread_self(), "oprack-worker");
    Crew& crew = *static_cast<Crew*>(self);
    for (int32_t seats = 0; seats != closing; seats = crew.seats_.value) {
      if (seats == 0) {
        crew.seats_.wait_while(0);
      } else if (crew.seats_.value.compare_exchange_weak(seats, seats - 1)) {
        crew.job_->help();
        ++crew.finished_.value;
        crew.finished_.wake(1);
      }
    }
    return nullptr;
  }

  const pid_t process_ = getpid();
  Crew* parents_;  // from before a fork
  std::atomic<bool> is_busy_ = false;
  std::vector<pthread_t> threads_;
  Job* job_ = nullptr;
  Signal seats_;  // how many more workers the job wants
  Signal finished_;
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
  Crew* fresh = new (std::nothrow) Crew(current);
  if (!fresh || crew_.compare_exchange_strong(current, fresh)) return fresh;
  fresh->disown_parents();
  delete fresh;
  return current;
}

oprack_status ThreadPool::run(int64_t count, oprack_task task, void* context,
                              oprack_error* error) noexcept {
  const auto workers = static_cast<int32_t>(std::min<int64_t>(count, thread_count_));
  Job job(count, workers, task, context, error);
  if (workers > 1 && executor_) {
    job.share_floating_point_mode();
    const auto help = [](void* shared) { static_cast<Job*>(shared)->help(); };
    executor_->run(executor_->user, workers, help, &job);
    job.work();  // in case the executor had no thread to spare
  } else if (Crew* own = workers > 1 ? crew() : nullptr) {
    own->run(job, workers - 1);
  } else {
    job.work();
  }
  return job.status();
}

}  // namespace oprack::core
