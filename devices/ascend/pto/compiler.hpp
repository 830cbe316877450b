// Turns a pointwise program into instructions and a tiling for the vector-core kernel.
#pragma once

#include "oprack/sdk/program_reader.hpp"
#include "tiling.hpp"

namespace oprack::ascend {

constexpr int64_t bytes_of(Format format) {
  return format == Format::bits8 ? 1 : format == Format::bits32 ? 4 : 2;
}

struct TileCode {
  std::vector<Instruction> instructions;
  std::vector<Format> formats;  // for each input, and then each output
  int32_t value_lanes = 0;      // the largest tile whose live values all fit in the unified buffer
  int32_t scalar_count = 0;
};

// Declines a program with a step that was not written for the NPU.
TileCode compile(const sdk::CheckedProgram& program);

struct Tiles {
  Tiling tiling;
  std::vector<TiledOperand> operands;
};

Tiles choose_tiles(const sdk::CheckedProgram& program, const TileCode& code, int32_t cores);

}  // namespace oprack::ascend
