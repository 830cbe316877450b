// Holds signals back from this thread for a while, with no change to the process's handlers.
#pragma once

#include <csignal>
#include <ctime>
#include <initializer_list>

namespace oprack::internal {

class HeldSignals {
 public:
  explicit HeldSignals(std::initializer_list<int> signals) {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : signals) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

// Ctrl-C and its like take effect when this ends.
struct DelayedInterrupts : HeldSignals {
  DelayedInterrupts() : HeldSignals({SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {}
};

// A closed pipe or a file size limit fails a write, and does not end the process.
class HarmlessWrites : HeldSignals {
 public:
  HarmlessWrites() : HeldSignals({SIGPIPE, SIGXFSZ}) {
    // One that is already waiting is the host's.
    sigset_t waiting;
    sigpending(&waiting);
    sigemptyset(&ours_);
    for (const int signal : {SIGPIPE, SIGXFSZ}) {
      if (!sigismember(&waiting, signal)) sigaddset(&ours_, signal);
    }
  }
  ~HarmlessWrites() {
    const timespec no_wait{};
    while (sigtimedwait(&ours_, nullptr, &no_wait) > 0) {
    }
  }

 private:
  sigset_t ours_;
};

}  // namespace oprack::internal
