// Bounds an action's time and memory without timing it, by running it in a child under rlimits.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "support/harness.hpp"

// Each sanitizer defines one of these.
extern "C" [[gnu::weak]] void __asan_init();
extern "C" [[gnu::weak]] void __tsan_init();

namespace oprack::test {

inline bool is_sanitized() { return __asan_init != nullptr || __tsan_init != nullptr; }

// A sanitizer reserves vast address ranges, so it gets no memory limit and a looser time limit.
inline void cap_this_process(rlim_t more_mebibytes, rlim_t seconds) {
  const auto cap = [](auto resource, rlim_t most) {
    const rlimit limit{most, most};
    setrlimit(resource, &limit);
  };
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  if (!is_sanitized()) cap(RLIMIT_AS, pages * sysconf(_SC_PAGESIZE) + (more_mebibytes << 20));
  cap(RLIMIT_CPU, is_sanitized() ? 20 * seconds : seconds);
  cap(RLIMIT_CORE, 0);
}

// Returns "done", or the message of the error that `action` throws, or how the child died.
// `action` must not use doctest or an accelerator.
inline std::string outcome_under_caps(const std::function<void()>& action,
                                      rlim_t more_mebibytes = 64, rlim_t seconds = 10) {
  int ends[2] = {};
  REQUIRE(pipe(ends) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    std::string outcome = "done";
    try {
      cap_this_process(more_mebibytes, seconds);
      action();
    } catch (const std::exception& error) {
      outcome = error.what();
    }
    _exit(write(ends[1], outcome.data(), outcome.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  std::string outcome(sizeof(oprack_error), '\0');
  outcome.resize(std::max<ssize_t>(::read(ends[0], outcome.data(), outcome.size()), 0));
  int status = -1;
  waitpid(child, &status, 0);
  close(ends[0]);
  return status == 0 ? outcome : "the child died with the wait status " + std::to_string(status);
}

}  // namespace oprack::test
