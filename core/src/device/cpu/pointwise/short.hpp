// The fast path for one formula on less than a tile of packed elements, where overhead dominates.
#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "device/cpu/pointwise/copy.hpp"
#include "device/cpu/pointwise/routine.hpp"
#include "device/cpu/pointwise/tiling.hpp"

namespace oprack::core {

class ShortStep {
 public:
  // The loop must be one run with nothing staged. Returns nothing if the fast path does not apply.
  static std::optional<ShortStep> find(const Routine& routine, const Tiling& tiling) {
    ShortStep step;
    step.tile_ = routine.plain_step();
    const int64_t count = tiling.block_length(), input_count = std::ssize(tiling.operands) - 1;
    if (!step.tile_ || count >= OPRACK_TILE_MULTIPLE || input_count < 1 ||
        input_count > most_inputs) {
      return std::nullopt;
    }
    int64_t offset = 0;
    for (size_t i = 0; const Tiling::Operand& operand : tiling.operands) {
      if (operand.start != 0) return std::nullopt;
      step.buffers_[i++] = {offset, count * operand.size};
      offset += OPRACK_TILE_MULTIPLE * operand.size;
    }
    step.run_ = std::array{run<1>, run<2>, run<3>}[input_count - 1];
    return step;
  }

  void operator()(const oprack_launch& launch) const { run_(*this, launch); }

 private:
  static constexpr int most_inputs = 3;
  static constexpr int largest_element = 16;

  struct Buffer {
    int64_t offset;
    int64_t used_bytes;
  };

  // For one number, a call of memcpy() would cost more than the arithmetic.
  [[gnu::always_inline]] static void copy(void* to, const void* from, int64_t bytes) {
    if (bytes == 4) {
      std::memcpy(to, from, 4);
    } else if (bytes == 8) {
      std::memcpy(to, from, 8);
    } else {
      std::memcpy(to, from, bytes);
    }
  }

  template <int input_count>
  static void run(const ShortStep& step, const oprack_launch& launch) {
    alignas(cache_line) char arena[(input_count + 1) * OPRACK_TILE_MULTIPLE * largest_element];
    const Buffer& result = step.buffers_[input_count];
    // Stale bytes in the padding, such as subnormals, could send the formula down a slow path.
    std::memset(arena, 0, result.offset);
    const void* inputs[input_count];
#pragma GCC unroll 4
    for (int i = 0; i < input_count; ++i) {
      inputs[i] = arena + step.buffers_[i].offset;
      copy(arena + step.buffers_[i].offset, launch.inputs[i], step.buffers_[i].used_bytes);
    }
    step.tile_(inputs, arena + result.offset, launch.scalars, OPRACK_TILE_MULTIPLE);
    copy(launch.outputs[0], arena + result.offset, result.used_bytes);
  }

  void (*run_)(const ShortStep&, const oprack_launch&) = nullptr;
  oprack_tile_function tile_ = nullptr;
  std::array<Buffer, most_inputs + 1> buffers_{};  // the inputs', then the output's
};

}  // namespace oprack::core
