// Runs an action on a thread whose stack is as small as a host's may be.
#pragma once

#include <pthread.h>

#include "support/caps.hpp"

namespace oprack::test {

// Sanitizers enlarge every frame, and AArch64's smallest stack is 128 KiB.
inline void on_small_stack(std::function<void()> action) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  const long bytes = is_sanitized() ? 1 << 20 : std::max<long>(64 << 10, PTHREAD_STACK_MIN);
  REQUIRE(pthread_attr_setstacksize(&attributes, bytes) == 0);
  // A large frame could jump over the usual guard of one page.
  pthread_attr_setguardsize(&attributes, 1 << 20);
  const auto run = [](void* given) -> void* {
    CHECK_NOTHROW((*static_cast<std::function<void()>*>(given))());
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &attributes, run, &action) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace oprack::test
