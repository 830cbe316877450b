// Replaces operator new with one that counts.
#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<int64_t> allocations = 0;
}

int64_t oprack::test::allocation_count() { return allocations; }

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define OPRACK_TEST_HAS_THREAD_SANITIZER
#endif
#endif

#ifdef OPRACK_TEST_HAS_THREAD_SANITIZER

// The sanitizer has an operator new of its own, and calls this for each allocation.
extern "C" void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }

#else

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

#endif
