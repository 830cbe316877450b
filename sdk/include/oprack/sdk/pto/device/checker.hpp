// Checks the rules that Huawei's simulator ignores: capacity, alignment and ordering between pipes.
//
// The simulator runs instructions one by one, but the chip runs its pipes concurrently. The checker
// is therefore a happens-before race detector. Each pipe has a vector clock, which flags and
// barriers advance. Shadow memory records the last write and the last reads of every 32 bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <pto/pto-inst.hpp>
#include <string>
#include <utility>
#include <vector>

#include "oprack/npu_emulator.h"
#include "oprack/sdk/pto/launch.hpp"

namespace oprack::sdk::pto {

enum class Buffer { ub, l1, l0a, l0b, l0c };

class Checker {
 public:
  // Runs one block of a kernel. The first violation ends it, as a fault on the stream.
  template <class Body>
  void run(const oprack_emulator_block& block, Body body) {
    block_ = &block;
    try {
      begin_block();
      body();
      end_block();
      if (++blocks_run_ < block.count) return;
    } catch (const Violation& violation) {
      block.fault(
          ("kernel check, block " + std::to_string(block.index) + ": " + violation.text).c_str());
    }
    blocks_run_ = 0;
    stored_.clear();
  }

  void require(bool holds, const char* rule) const {
    if (!holds) throw Violation{rule};
  }

  // Accesses belong to the pipe's current instruction, until `retire`.
  void read(pipe_t pipe, Buffer buffer, Local at, uint32_t bytes) {
    Shadow& shadow = reach(pipe, buffer, at, bytes);
    for (size_t i = at / block_bytes; i < blocks_in(at + bytes); ++i) {
      const Stamp last = shadow.writes[i];
      if (!has_ended(last, pipe)) unordered(pipe, "reads", buffer, i, last.pipe, "write");
    }
    // The scalar unit has its value before it issues anything else.
    if (pipe == PIPE_S) return;
    std::vector<uint64_t>& times = shadow.reads[pipe];
    times.resize(shadow.writes.size());
    std::fill(&times[at / block_bytes], times.data() + blocks_in(at + bytes), now(pipe).time);
  }

  void write(pipe_t pipe, Buffer buffer, Local at, uint32_t bytes) {
    Shadow& shadow = reach(pipe, buffer, at, bytes);
    const size_t first = at / block_bytes;
    const size_t end = blocks_in(at + bytes);
    for (pipe_t reader = 0; reader < pipe_count; ++reader) {
      const std::vector<uint64_t>& times = shadow.reads[reader];
      for (size_t i = first; i < std::min(end, times.size()); ++i) {
        if (!has_ended({reader, times[i]}, pipe))
          unordered(pipe, "writes", buffer, i, reader, "read");
      }
    }
    for (size_t i = first; i < end; ++i) {
      const Stamp last = std::exchange(shadow.writes[i], now(pipe));
      if (!has_ended(last, pipe)) unordered(pipe, "writes", buffer, i, last.pipe, "write");
    }
  }

  // Returns the host's pointer to a range of device memory.
  void* view(Global at, uint64_t bytes) const {
    void* memory = block_->memory(reinterpret_cast<const void*>(at), bytes);
    require(memory != nullptr, "a transfer leaves its allocation");
    return memory;
  }

  // Like `view`, for a transfer of `count` runs. Only stores are recorded for later checks.
  void* transfer(pipe_t pipe, Global at, int64_t count, int64_t stride, int64_t bytes) {
    inherit(pipe);
    for (int64_t i = 0; i < count; ++i) {
      const Global begin = at + i * stride;
      auto other = stored_.upper_bound(begin);
      for (; other != stored_.end() && other->second.begin < begin + bytes; ++other) {
        require(other->second.block == block_->index,
                "synchronisation: two cores use the same global memory, and one writes it");
        require(has_ended(other->second.stamp, pipe),
                "synchronisation: global memory is used before a store to it has ended");
      }
      if (pipe != PIPE_MTE2) stored_[begin + bytes] = {begin, block_->index, now(pipe)};
    }
    return view(at, (count - 1) * stride + bytes);
  }

  void retire(pipe_t pipe) {
    ++issued_[pipe];
    if (pipe == PIPE_S) barrier(pipe);
  }

  void barrier(pipe_t pipe) { known_[pipe][pipe] = issued_[pipe]; }

  void signal(pipe_t from, pipe_t to, int id) {
    Flag& flag = flag_of(from, to, id);
    inherit(from);
    if (flag.is_set || flag.taken > known_[from][to]) {
      misused(from, to, id, "may be set again before its wait");
    }
    flag.is_set = true;
    flag.clock = known_[from];
    flag.clock[from] = issued_[from];
  }

  void await(pipe_t from, pipe_t to, int id) {
    Flag& flag = flag_of(from, to, id);
    if (!flag.is_set) misused(from, to, id, "is awaited but never set");
    for (int i = 0; i < pipe_count; ++i) known_[to][i] = std::max(known_[to][i], flag.clock[i]);
    retire(to);
    flag.is_set = false;
    // The scalar unit issues nothing while it waits.
    flag.taken = to == PIPE_S ? 0 : issued_[to];
  }

 private:
  static constexpr int pipe_count = 8;
  static constexpr int flag_count = 6;  // ids 6 and 7 are reserved

  struct Violation {
    std::string text;
  };
  struct Limits {
    const char* name;
    uint32_t bytes;
    uint32_t alignment;
  };
  static constexpr Limits limits[] = {{"UB", unified_buffer_bytes, 32},
                                      {"L1", 512 * 1024, 32},
                                      {"L0A", 64 * 1024, 512},
                                      {"L0B", 64 * 1024, 512},
                                      {"L0C", 128 * 1024, 64}};
  static constexpr const char* pipe_names[] = {"S", "V", "MTE1", "MTE2", "MTE3", "M", "", "FIX"};
  static_assert(PIPE_V == 1 && PIPE_MTE2 == 3 && PIPE_M == 5 && PIPE_FIX == 7);

  using Clock = std::array<uint64_t, pipe_count>;
  struct Stamp {
    pipe_t pipe = PIPE_S;
    uint64_t time = 0;
  };
  struct Shadow {
    std::vector<Stamp> writes;
    std::vector<uint64_t> reads[pipe_count];
    bool is_touched = false;  // by this block
  };
  struct Flag {
    bool is_set = false;
    uint64_t taken = 0;  // when its last wait ran
    Clock clock{};
  };
  struct Stored {
    Global begin;
    uint32_t block;
    Stamp stamp;
  };

  static size_t blocks_in(size_t bytes) { return (bytes + block_bytes - 1) / block_bytes; }
  Stamp now(pipe_t pipe) const { return {pipe, issued_[pipe] + 1}; }

  bool has_ended(Stamp earlier, pipe_t asker) const {
    return earlier.time <= known_[asker][earlier.pipe] ||
           (earlier.pipe == asker && earlier.time > issued_[asker]);
  }

  // The scalar unit issues every instruction, so each pipe inherits what the scalar unit has waited
  // for. The scalar unit's own stores still need a flag.
  void inherit(pipe_t pipe) {
    for (int i = 0; i < pipe_count; ++i) {
      if (i != PIPE_S) known_[pipe][i] = std::max(known_[pipe][i], known_[PIPE_S][i]);
    }
  }

  Shadow& reach(pipe_t pipe, Buffer buffer, Local at, uint32_t bytes) {
    const Limits& limit = limits[static_cast<int>(buffer)];
    if (uint64_t{at} + bytes > limit.bytes) {
      throw Violation{"capacity: " + std::to_string(bytes) + " bytes at " + place(buffer, at) +
                      " pass its end at " + std::to_string(limit.bytes)};
    }
    const uint32_t alignment = pipe == PIPE_S ? bytes : limit.alignment;
    if ((at & (alignment - 1)) != 0) {
      throw Violation{"alignment: " + place(buffer, at) + " is no multiple of " +
                      std::to_string(alignment)};
    }
    inherit(pipe);
    Shadow& shadow = shadows_[static_cast<int>(buffer)];
    if (!std::exchange(shadow.is_touched, true)) {
      shadow.writes.resize(blocks_in(limit.bytes));
      scribble(buffer, limit.bytes);
    }
    return shadow;
  }

  // Fills a buffer with NaN, so that a block cannot rely on zeros or on another block's values.
  static void scribble(Buffer buffer, size_t bytes) {
    auto& core = ::pto::NPUMemoryModel::Instance();
    char* const bases[] = {core.GetUBBase(), core.GetL1Base(), core.GetL0ABase(), core.GetL0BBase(),
                           core.GetL0CBase()};
    std::memset(bases[static_cast<int>(buffer)], 0xff, bytes);
  }

  Flag& flag_of(pipe_t from, pipe_t to, int id) {
    require(id >= 0 && id < flag_count, "synchronisation: a flag's id must be from 0 to 5");
    return flags_[from][to][id];
  }

  void begin_block() {
    for (uint64_t& time : issued_) ++time;
    known_.fill(issued_);
    for (Shadow& shadow : shadows_) shadow.is_touched = false;
    for_each_flag([](Flag& flag, pipe_t, pipe_t, int) { flag.is_set = false; });
  }

  void end_block() {
    for_each_flag([](const Flag& flag, pipe_t from, pipe_t to, int id) {
      if (flag.is_set) misused(from, to, id, "is left set for the next kernel");
    });
  }

  template <class Visit>
  void for_each_flag(Visit visit) {
    for (pipe_t from = 0; from < pipe_count; ++from) {
      for (pipe_t to = 0; to < pipe_count; ++to) {
        for (int id = 0; id < flag_count; ++id) visit(flags_[from][to][id], from, to, id);
      }
    }
  }

  static std::string place(Buffer buffer, size_t at) {
    return std::string(limits[static_cast<int>(buffer)].name) + " byte " + std::to_string(at);
  }

  [[noreturn]] static void unordered(pipe_t pipe, const char* verb, Buffer buffer, size_t block,
                                     pipe_t other, const char* noun) {
    throw Violation{std::string("synchronisation: ") + pipe_names[pipe] + " " + verb + " " +
                    place(buffer, block * block_bytes) + " before " + pipe_names[other] + "'s " +
                    noun + " of it has ended"};
  }

  [[noreturn]] static void misused(pipe_t from, pipe_t to, int id, const char* how) {
    throw Violation{"synchronisation: flag " + std::to_string(id) + " from " + pipe_names[from] +
                    " to " + pipe_names[to] + " " + how};
  }

  const oprack_emulator_block* block_ = nullptr;
  uint32_t blocks_run_ = 0;
  Clock issued_{};
  std::array<Clock, pipe_count> known_{};
  Shadow shadows_[std::size(limits)];
  Flag flags_[pipe_count][pipe_count][flag_count];
  std::map<Global, Stored> stored_;  // a launch's stores, keyed by their end addresses
};

// The emulator runs one block at a time.
inline Checker checker;

}  // namespace oprack::sdk::pto
