// The basics of an AI Core kernel: its entry point, global memory, and ordering between pipes.
//
// One source builds both for the chip and for Huawei's simulator. On the simulator, each function
// in this folder also reports to the checker, so kernels must call PTO only through these
// functions.
#pragma once

#include "oprack/sdk/pto/launch.hpp"
// PTO needs <cstdint> first.
#include <pto/pto-inst.hpp>

#define OPRACK_CORE AICORE inline

// OPRACK_PTO_KERNEL(name, Arguments, function) defines the kernel `name`, of one parameter. Each
// block calls `function(arguments, index)`.
#if defined(__CPU_SIM)
#include "oprack/sdk/pto/device/checker.hpp"

#define OPRACK_PTO_CHECK(call) ::oprack::sdk::pto::checker.call
#define OPRACK_PTO_KERNEL(name, Arguments, function)                                          \
  static constexpr size_t name##_size = sizeof(Arguments);                                    \
  extern "C" __attribute__((visibility("default"))) const oprack_emulator_kernel name {       \
    1, &name##_size, [](const oprack_emulator_block* block, void* const* given) {             \
      ::oprack::sdk::pto::checker.run(                                                        \
          *block, [&] { function(*static_cast<const Arguments*>(given[0]), block->index); }); \
    }                                                                                         \
  }
#else
#define OPRACK_PTO_CHECK(call) static_cast<void>(0)
#define OPRACK_PTO_KERNEL(name, Arguments, function)            \
  extern "C" __global__ AICORE void name(Arguments arguments) { \
    function(arguments, static_cast<int32_t>(get_block_idx())); \
  }                                                             \
  static_assert(true, "takes the semicolon")
#endif

namespace oprack::sdk::pto {

namespace isa = ::pto;

template <class T>
OPRACK_CORE T least(T a, T b) {
  return a < b ? a : b;
}

// Returns the byte offset of a loop index. `walk` may point into any address space.
template <class WalkPointer>
OPRACK_CORE int64_t offset_at(WalkPointer walk, int64_t index) {
  int64_t offset = 0;
  for (int32_t axis = walk->rank - 1; axis >= 0; --axis) {
    offset += index % walk->shape[axis] * walk->strides[axis];
    index /= walk->shape[axis];
  }
  return offset;
}

// Returns a pointer through which the scalar unit can read a plan's table.
template <class T>
OPRACK_CORE const __gm__ T* table_at(Global at, [[maybe_unused]] int32_t count) {
#if defined(__CPU_SIM)
  return static_cast<const T*>(checker.view(at, count * sizeof(T)));
#else
  return reinterpret_cast<const __gm__ T*>(at);
#endif
}

// `count` runs of `bytes` in global memory, whose starts are `stride` bytes apart.
struct Runs {
  Global at;
  int32_t count;
  int32_t stride;
  int32_t bytes;
};

template <class T>
OPRACK_CORE __gm__ T* pointer_to(const Runs& runs, [[maybe_unused]] pipe_t pipe) {
#if defined(__CPU_SIM)
  checker.require(runs.count > 0 && runs.count < 4096 && runs.bytes > 0 && runs.stride >= 0,
                  "a transfer takes 1 to 4095 runs, none empty, in rising order");
  checker.require(runs.at % sizeof(T) == 0, "alignment: global memory is not aligned as its type");
  return static_cast<T*>(checker.transfer(pipe, runs.at, runs.count, runs.stride, runs.bytes));
#else
  return reinterpret_cast<__gm__ T*>(runs.at);
#endif
}

// Sets a flag once the pipe `from` has finished all its earlier instructions.
template <pipe_t from, pipe_t to>
OPRACK_CORE void signal([[maybe_unused]] int32_t id) {
  OPRACK_PTO_CHECK(signal(from, to, id));
  set_flag(from, to, static_cast<event_t>(id));
}

// Blocks the pipe `to` until the flag is set, and then clears the flag.
template <pipe_t from, pipe_t to>
OPRACK_CORE void await([[maybe_unused]] int32_t id) {
  OPRACK_PTO_CHECK(await(from, to, id));
  wait_flag(from, to, static_cast<event_t>(id));
}

template <pipe_t from, pipe_t to>
OPRACK_CORE void hand_over(int32_t id = 0) {
  signal<from, to>(id);
  await<from, to>(id);
}

// Instructions of one pipe overlap too, unless this is between them.
template <pipe_t pipe>
OPRACK_CORE void barrier() {
  OPRACK_PTO_CHECK(barrier(pipe));
  pipe_barrier(pipe);
}

// A ring of buffers: the producer fills one slot while the consumer uses another. `last` is the
// last pipe to touch a slot before it is refilled. The ring uses the flags 0 to `slots - 1` from
// `producer` to `consumer`, and from `last` to `producer`.
template <pipe_t producer, pipe_t consumer, int32_t slots, pipe_t last = consumer>
class Ring {
 public:
  OPRACK_CORE Ring() {
    for (int32_t slot = 0; slot < slots; ++slot) signal<last, producer>(slot);
  }

  // `begin_fill` and `begin_use` return the slot's index.
  OPRACK_CORE int32_t begin_fill() {
    await<last, producer>(filling_);
    return filling_;
  }
  OPRACK_CORE void end_fill() {
    signal<producer, consumer>(filling_);
    filling_ = (filling_ + 1) % slots;
  }
  OPRACK_CORE int32_t begin_use() {
    await<producer, consumer>(using_);
    return using_;
  }
  OPRACK_CORE void end_use() {
    signal<last, producer>(using_);
    using_ = (using_ + 1) % slots;
  }

  // No flag may outlive the kernel.
  OPRACK_CORE void close() {
    for (int32_t slot = 0; slot < slots; ++slot) await<last, producer>(slot);
  }

 private:
  int32_t filling_ = 0;
  int32_t using_ = 0;
};

}  // namespace oprack::sdk::pto
