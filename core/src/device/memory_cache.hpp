// A device's memory, cached and ordered by stream: a block is never handed out while work that was
// queued before it was freed could still touch it.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "device/stream.hpp"
#include "oprack/device.h"
#include "oprack/sdk/error.hpp"

namespace oprack::core {

enum class Source { driver, pinned, host_allocator };

struct Block {
  void* address = nullptr;
  uint64_t bytes = 0;
  Source source = Source::driver;
  oprack_allocator allocator{};  // for Source::host_allocator
};

class MemoryCache {
 public:
  explicit MemoryCache(Device& device) : device_(device) {}

  // If a stream is given, earlier work on that stream may still be using the block, so only work
  // that is ordered after it may touch the block.
  Block allocate(uint64_t bytes, const Stream* stream = nullptr, Source source = Source::driver);
  void free(const Block& block) noexcept;

  // For callers that keep only the address.
  void* allocate_by_address(uint64_t bytes, Source source = Source::driver);
  void free_by_address(void* address);

  // Runs `attempt`. If it runs out of memory, retries it after releasing the cached blocks, and
  // once more after dropping the cached plans too.
  template <class Attempt>
  decltype(auto) making_room(const Attempt& attempt) {
    for (const Cache cache : {Cache::blocks, Cache::plans_and_blocks}) {
      try {
        return attempt();
      } catch (const sdk::Error& error) {
        if (error.status() != OPRACK_OUT_OF_MEMORY) throw;
      }
      empty(cache);
    }
    return attempt();
  }

  void set_allocator(const oprack_allocator* allocator);
  // Waits for queued work, and gives every cached block back.
  void trim();
  // Releases every block. The device is closing, and has no queued work.
  void free_all() noexcept;
  uint64_t live_bytes() const { return live_bytes_; }
  uint64_t cached_bytes() const { return cached_bytes_; }

 private:
  struct Cached {
    Block block;
    QueuedWork last_users;
    uint64_t misses_when_freed;
  };

  // Cached plans hold memory too, such as a transform's tables, but cost more to make again.
  enum class Cache { blocks, plans_and_blocks };

  void empty(Cache cache) noexcept;
  std::optional<Block> reuse(const Block& wanted, const Stream* stream);
  void obtain(Block& block);
  void release(const Block& block) noexcept;
  // Releases idle blocks, the largest first, until at most `bytes` are cached. It spares a block
  // that was freed fewer than `least_age` misses ago.
  void shrink_to(uint64_t bytes, uint64_t least_age = 0) noexcept;
  void release_idle() noexcept;
  void note_miss() noexcept;
  uint64_t limit() const;
  bool is_cached(const Block& block) const;

  Device& device_;
  std::atomic<uint64_t> live_bytes_ = 0;
  std::atomic<uint64_t> cached_bytes_ = 0;
  std::atomic<uint64_t> misses_ = 0;
  std::atomic<bool> has_allocator_ = false;

  std::mutex mutex_;
  std::optional<oprack_allocator> allocator_;
  std::map<std::pair<uint64_t, Source>, std::deque<Cached>> cached_;  // oldest first
  std::unordered_map<void*, Block> by_address_;
};

// Owns a block.
class ScopedBlock {
 public:
  ScopedBlock(MemoryCache& memory, uint64_t bytes, const Stream* stream)
      : memory_(memory), block_(memory.allocate(bytes, stream)) {}
  ScopedBlock(const ScopedBlock&) = delete;
  ScopedBlock& operator=(const ScopedBlock&) = delete;
  ~ScopedBlock() { memory_.free(block_); }

  void* address() const { return block_.address; }
  uint64_t bytes() const { return block_.bytes; }

 private:
  MemoryCache& memory_;
  Block block_;
};

}  // namespace oprack::core
