// Blocks signals on this thread for a scope, without changing the process's handlers.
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

// Delays Ctrl-C and other termination signals until the end of the scope.
struct DelayedInterrupts : HeldSignals {
  DelayedInterrupts() : HeldSignals({SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {}
};

// Within this scope, a closed pipe or a file size limit makes a write fail instead of ending the
// process.
class HarmlessWrites : HeldSignals {
 public:
  HarmlessWrites() : HeldSignals({SIGPIPE, SIGXFSZ}) {
    // A signal that is already pending belongs to the host, so it must not be consumed.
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
