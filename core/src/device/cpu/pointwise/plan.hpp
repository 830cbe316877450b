// All that the CPU works out about a pointwise program before it is launched.
#pragma once

#include <optional>

#include "device/cpu/pointwise/copy.hpp"
#include "device/cpu/pointwise/routine.hpp"
#include "device/cpu/pointwise/short.hpp"
#include "device/cpu/pointwise/stream.hpp"
#include "device/cpu/pointwise/tiling.hpp"
#include "oprack/sdk/host.hpp"

namespace oprack::core {

// Each task has an arena on its stack, in which buffers are given by their offsets.
struct PointwisePlan {
  // Operands and temporaries together. It bounds the size of an arena.
  static constexpr int64_t max_slots = 128;

  struct Buffers {
    int64_t tail = 0;             // pads the end of a run to a whole tile
    int64_t block = 0;            // holds a staged block, or a run that is to be streamed
    std::optional<BoxCopy> copy;  // if the operand is staged
  };

  PointwisePlan(sdk::Host cpu, const sdk::CheckedProgram& program);

  sdk::Host host;
  Routine routine;
  int input_count;
  int operand_count;
  Tiling tiling;
  int64_t block_count;
  int64_t task_count;
  bool is_one_run;                      // with nothing staged
  std::optional<ShortStep> short_step;  // takes the place of all the rest
  StreamOut stream_out = nullptr;       // if the first output would not stay in the caches
  bool is_packed;                       // one axis, of at least a piece, with nothing staged
  int64_t piece;                        // the elements that a streamed run takes at a time
  int64_t pieces_ahead;                 // how far ahead it fetches the other operands
  bool fetches_near;                    // into the level 1 cache
  int64_t ways;                         // stretches of packed operands that are read side by side

  std::vector<Buffers> buffers;  // by operand
  std::vector<int64_t> temporaries;
  int64_t input_tail_bytes = 0;  // those buffers begin the arena
  int64_t arena_bytes = 0;

 private:
  void shape_pieces(bool stages_nothing);
  void lay_out_arena();
};

// Runs `count` blocks from `first` on, on this thread.
void run_blocks(const PointwisePlan& plan, const oprack_launch& launch, int64_t first,
                int64_t count);

}  // namespace oprack::core
