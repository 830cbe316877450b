// Keeps freed blocks by size class. A loop that repeats a few sizes always hits, and may keep up to
// `limit()`. A program that goes through many sizes misses, and each miss releases stale blocks.
#include "device/memory_cache.hpp"

#include <malloc.h>

#include <bit>

#include "device/context.hpp"
#include "device/host_services.hpp"
#include "oprack/sdk/growth.hpp"

namespace oprack::core {
namespace {

constexpr uint64_t block_alignment = 256;
constexpr uint64_t size_limit = uint64_t{1} << 62;
// Below this the C library's allocator is as quick as the cache.
constexpr uint64_t least_cached_on_cpu = 64 << 10;
// A block is stale once this many allocations have missed the cache since it was freed.
constexpr uint64_t stale_age = 8;

// There are eight classes for each power of two, and they are at most 2 MiB apart.
uint64_t size_class(uint64_t bytes) {
  const uint64_t step = std::clamp<uint64_t>(std::bit_floor(bytes) / 8, block_alignment, 2 << 20);
  return std::max((bytes + step - 1) / step, uint64_t{1}) * step;
}

}  // namespace

uint64_t MemoryCache::limit() const {
  const uint64_t total = device_.info().memory_bytes;
  return device_.is_cpu() ? std::min<uint64_t>(total / 16, 1 << 30) : total / 4;
}

bool MemoryCache::is_cached(const Block& block) const {
  return block.source != Source::host_allocator &&
         (!device_.is_cpu() || block.bytes >= least_cached_on_cpu);
}

Block MemoryCache::allocate(uint64_t bytes, const Stream* stream, Source source) {
  device_.run_due_actions();
  Block block{nullptr, size_class(std::min(bytes, size_limit)), source};
  if (has_allocator_ && source == Source::driver) {
    const std::lock_guard lock(mutex_);
    if (allocator_) block = {nullptr, block.bytes, Source::host_allocator, *allocator_};
  }
  if (const auto found = is_cached(block) ? reuse(block, stream) : std::nullopt) {
    block = *found;
  } else {
    if (is_cached(block)) note_miss();
    try {
      making_room([&] { obtain(block); });
    } catch (const sdk::Error& error) {
      sdk::fail(error.status(), "cannot allocate ", bytes, " bytes on ", device_.name(), ": ",
                error.what());
    }
  }
  live_bytes_ += block.bytes;
  return block;
}

std::optional<Block> MemoryCache::reuse(const Block& wanted, const Stream* stream) {
  const std::lock_guard lock(mutex_);
  const auto found = cached_.find({wanted.bytes, wanted.source});
  if (found == cached_.end()) return std::nullopt;
  // Prefer the newest block, which may be in the processor's cache. The oldest is likeliest idle.
  std::deque<Cached>& blocks = found->second;
  auto chosen = blocks.end() - 1;
  if (!chosen->last_users.is_done(stream)) {
    chosen = blocks.begin();
    if (!chosen->last_users.is_done(stream)) return std::nullopt;
  }
  const Block block = chosen->block;
  blocks.erase(chosen);
  if (blocks.empty()) cached_.erase(found);
  cached_bytes_ -= block.bytes;
  return block;
}

void MemoryCache::obtain(Block& block) {
  if (block.source == Source::host_allocator) {
    const Device::Current current(device_);
    block.address = block.allocator.allocate(block.allocator.user, block.bytes);
    if (!block.address) sdk::fail(OPRACK_OUT_OF_MEMORY, "the host's allocator has no memory left");
    if (reinterpret_cast<uintptr_t>(block.address) % block_alignment != 0) {
      release(block);
      sdk::invalid_argument("the host's allocator gave memory that is not aligned to 256 bytes");
    }
  } else if (block.source == Source::driver) {
    device_.call(&oprack_driver::allocate, block.bytes, &block.address);
  } else if (device_.driver().allocate_pinned) {
    device_.call(&oprack_driver::allocate_pinned, block.bytes, &block.address);
  } else {
    device_.context().devices.cpu().call(&oprack_driver::allocate, block.bytes, &block.address);
  }
}

void MemoryCache::release(const Block& block) noexcept {
  if (block.source == Source::host_allocator) {
    block.allocator.free(block.allocator.user, block.address, block.bytes);
  } else if (block.source == Source::driver) {
    device_.call_quietly(&oprack_driver::free, block.address);
  } else if (device_.driver().free_pinned) {
    device_.call_quietly(&oprack_driver::free_pinned, block.address);
  } else {
    device_.context().devices.cpu().call_quietly(&oprack_driver::free, block.address);
  }
}

void MemoryCache::free(const Block& block) noexcept {
  live_bytes_ -= block.bytes;
  oprack_error ignored;
  const auto keep = [&] {
    Cached entry{block, device_.queued_work(), misses_};
    const std::lock_guard lock(mutex_);
    const std::pair key(block.bytes, block.source);
    if (const auto found = cached_.find(key); found != cached_.end()) {
      found->second.push_back(std::move(entry));
    } else {
      cached_.emplace(key, std::deque<Cached>{std::move(entry)});
    }
    cached_bytes_ += block.bytes;
  };
  if (!is_cached(block) || sdk::guard(&ignored, keep) != OPRACK_OK) {
    device_.when_idle([this, block] { release(block); });
  } else if (cached_bytes_ > limit()) {
    shrink_to(limit());
  }
}

void MemoryCache::note_miss() noexcept {
  ++misses_;
  const uint64_t most_stale_bytes = device_.is_cpu() ? 64 << 20 : limit() / 8;
  if (cached_bytes_ > most_stale_bytes) shrink_to(most_stale_bytes, stale_age);
}

void MemoryCache::shrink_to(uint64_t bytes, uint64_t least_age) noexcept {
  const std::lock_guard lock(mutex_);
  for (auto size = cached_.rbegin(); size != cached_.rend(); ++size) {
    std::deque<Cached>& blocks = size->second;
    while (cached_bytes_ > bytes && !blocks.empty() &&
           misses_ - blocks.front().misses_when_freed >= least_age &&
           blocks.front().last_users.is_done()) {
      release(blocks.front().block);
      cached_bytes_ -= blocks.front().block.bytes;
      blocks.pop_front();
    }
  }
  std::erase_if(cached_, [](const auto& size) { return size.second.empty(); });
}

void MemoryCache::release_idle() noexcept {
  shrink_to(0);
  // The C library keeps freed pages in the middle of its heap resident unless it is asked.
  if (device_.is_cpu()) malloc_trim(0);
}

void MemoryCache::empty(Cache cache) noexcept {
  // A kernel that is planning may hold a lock that the destructors of its other plans take. So its
  // allocation fails, and the planner then drops the plans and asks the kernel again.
  if (cache == Cache::plans_and_blocks && !PlanningTally::is_active()) {
    device_.context().drop_caches();
  }
  device_.wait_quietly();
  release_idle();
}

void MemoryCache::trim() {
  device_.wait();
  release_idle();
}

void MemoryCache::free_all() noexcept {
  for (const auto& [address, block] : by_address_) release(block);
  for (const auto& [size, blocks] : cached_) {
    for (const Cached& entry : blocks) release(entry.block);
  }
  by_address_.clear();
  cached_.clear();
}

void* MemoryCache::allocate_by_address(uint64_t bytes, Source source) {
  const Block block = allocate(bytes, nullptr, source);
  try {
    const std::lock_guard lock(mutex_);
    by_address_.emplace(block.address, block);
  } catch (...) {
    free(block);
    throw;
  }
  return block.address;
}

void MemoryCache::free_by_address(void* address) {
  if (!address) return;
  std::unique_lock lock(mutex_);
  const auto entry = by_address_.extract(address);
  lock.unlock();
  if (!entry) {
    sdk::invalid_argument("that memory was not allocated on ", device_.name(),
                          ", or is already freed");
  }
  free(entry.mapped());
}

void MemoryCache::set_allocator(const oprack_allocator* allocator) {
  const auto given = allocator ? std::optional(sdk::at_current_size(allocator)) : std::nullopt;
  if (given && (!given->allocate || !given->free)) {
    sdk::invalid_argument("an allocator needs both allocate and free");
  }
  const std::lock_guard lock(mutex_);
  allocator_ = given;
  has_allocator_ = given.has_value();
}

}  // namespace oprack::core
