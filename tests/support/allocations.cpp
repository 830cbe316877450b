// Replaces every form of operator new, because a sanitizer would supply any form that is left out.
#include "support/allocations.hpp"

#include <malloc.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

using std::align_val_t;
using std::nothrow_t;

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> live_blocks = 0;
std::atomic<int64_t> live_bytes = 0;
std::atomic<bool (*)()> refusal = nullptr;

// Relaxed ordering adds no synchronisation that could hide a race from the thread sanitizer.
void add(std::atomic<int64_t>& count, int64_t change) {
  count.fetch_add(change, std::memory_order_relaxed);
}

void* try_allocate(size_t bytes, align_val_t alignment = {}) {
  add(allocations, 1);
  const auto refuses = refusal.load(std::memory_order_relaxed);
  if (refuses && refuses()) return nullptr;
  void* memory = alignment == align_val_t{} ? std::malloc(bytes)
                                            : memalign(static_cast<size_t>(alignment), bytes);
  if (!memory) return nullptr;
  add(live_blocks, 1);
  add(live_bytes, static_cast<int64_t>(malloc_usable_size(memory)));
  return memory;
}

[[gnu::noinline]] void* allocate(size_t bytes, align_val_t alignment = {}) {
  if (void* memory = try_allocate(bytes, alignment)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void release(void* memory) {
  if (!memory) return;
  add(live_blocks, -1);
  add(live_bytes, -static_cast<int64_t>(malloc_usable_size(memory)));
  std::free(memory);
}

}  // namespace

namespace oprack::test {

int64_t allocation_count() { return allocations; }
HeapUse heap_use() { return {live_blocks, live_bytes}; }
void refuse_allocations(bool (*refuses)()) { refusal = refuses; }

}  // namespace oprack::test

#define REPLACE(new_form, delete_form)                                                             \
  void* operator new_form(size_t bytes) { return allocate(bytes); }                                \
  void* operator new_form(size_t bytes, align_val_t to) { return allocate(bytes, to); }            \
  void* operator new_form(size_t bytes, const nothrow_t&) noexcept { return try_allocate(bytes); } \
  void* operator new_form(size_t bytes, align_val_t to, const nothrow_t&) noexcept {               \
    return try_allocate(bytes, to);                                                                \
  }                                                                                                \
  void operator delete_form(void* memory) noexcept { release(memory); }                            \
  void operator delete_form(void* memory, size_t) noexcept { release(memory); }                    \
  void operator delete_form(void* memory, align_val_t) noexcept { release(memory); }               \
  void operator delete_form(void* memory, size_t, align_val_t) noexcept { release(memory); }       \
  void operator delete_form(void* memory, const nothrow_t&) noexcept { release(memory); }          \
  void operator delete_form(void* memory, align_val_t, const nothrow_t&) noexcept {                \
    release(memory);                                                                               \
  }

REPLACE(new, delete)
REPLACE(new[], delete[])
