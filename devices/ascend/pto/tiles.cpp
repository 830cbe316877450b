// Chooses a program's tile shape, by estimating the cost of every power-of-two shape that fits.
#include <bit>
#include <optional>

#include "compiler.hpp"
#include "oprack/sdk/pto/binary.hpp"

namespace oprack::ascend {
namespace {

int32_t ceil_log2(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

// Moves an axis to the end of the loop.
void make_last(sdk::Loop& loop, int axis) {
  const auto rotate = [&](sdk::Loop::PerAxis& values) {
    std::rotate(values.begin() + axis, values.begin() + axis + 1, values.begin() + loop.rank);
  };
  rotate(loop.shape);
  std::ranges::for_each(loop.strides, rotate);
}

// Orders the loop so that its last two axes are a tile's rows and columns. The columns follow the
// first output's fastest axis. If an operand is contiguous along another axis, the rows follow
// that.
sdk::Loop loop_over(const std::vector<const sdk::Layout*>& operands, size_t first_output) {
  std::vector<const sdk::Layout*> led = operands;
  led.insert(led.begin(), operands[first_output]);
  sdk::Loop loop = sdk::make_loop(led, led[0]->rank, sdk::LoopOrder::first_operand);
  loop.strides.erase(loop.strides.begin());
  while (loop.rank < 2) {
    loop.shape[loop.rank++] = 1;
    make_last(loop, 0);
  }
  for (const sdk::Loop::PerAxis& strides : loop.strides) {
    for (int axis = 0; axis < loop.rank - 1; ++axis) {
      if (std::abs(strides[axis]) != 1 || std::abs(strides[loop.rank - 1]) <= 1) continue;
      make_last(loop, axis);
      make_last(loop, loop.rank - 2);
      return loop;
    }
  }
  return loop;
}

// Decides how an operand's tile is transferred. Returns the number of runs, or nothing if one
// transfer cannot fit the tile into a slot.
std::optional<int64_t> arrange(TiledOperand& operand, int32_t row_shift, int32_t column_shift) {
  const int32_t element_shift = operand.part_shift + operand.size_shift;
  const int64_t element = int64_t{1} << element_shift;
  const auto is_run = [&](int64_t stride, int32_t shift) {
    return shift == 0 || std::abs(stride) <= element;
  };
  const bool transposed = !is_run(operand.column_stride, column_shift);
  if (transposed && !is_run(operand.row_stride, row_shift)) return std::nullopt;
  const int64_t along = transposed ? operand.row_stride : operand.column_stride;
  const int64_t across = transposed ? operand.column_stride : operand.row_stride;
  const int32_t run_shift = along == 0 ? 0 : transposed ? row_shift : column_shift;
  const int64_t runs = across == 0 ? 1 : 1 << (transposed ? column_shift : row_shift);

  operand.is_transposed = transposed;
  operand.pitch_shift =
      std::max(run_shift + element_shift, ceil_log2(sdk::pto::block_bytes)) - operand.size_shift;
  operand.is_straight = !transposed && operand.part_shift == 0 &&
                        (column_shift == 0 || along > 0) &&
                        (row_shift == 0 || (across > 0 && operand.pitch_shift == column_shift));
  // PTO's offsets within a transfer have 32 bits.
  const bool is_near = runs == 1 || std::abs(across) < (INT32_MAX - vector_bytes) / runs;
  if (runs << operand.pitch_shift > vector_lanes || !is_near) return std::nullopt;
  return runs;
}

// Estimates the cycles from the documents, not from measurement. Returns nothing if a tile is too
// big.
std::optional<double> cost_of(Tiles& tiles, int64_t outer_count, int64_t instructions,
                              int32_t cores) {
  constexpr double to_issue = 32;
  constexpr double for_a_run = 8;
  constexpr double to_start_a_core = 64;
  constexpr double instructions_to_reorder = 10;
  Tiling& tiling = tiles.tiling;
  tiling.row_tiles = sdk::ceil_div(tiling.rows, int64_t{1} << tiling.row_shift);
  tiling.column_tiles = sdk::ceil_div(tiling.columns, int64_t{1} << tiling.column_shift);
  tiling.tiles = outer_count * tiling.row_tiles * tiling.column_tiles;
  const double instruction =
      to_issue + (1 << (tiling.row_shift + tiling.column_shift)) / double{lane_multiple};
  double tile = instruction * instructions;
  for (TiledOperand& operand : tiles.operands) {
    const auto runs = arrange(operand, tiling.row_shift, tiling.column_shift);
    if (!runs) return std::nullopt;
    tile += for_a_run * *runs + (operand.is_straight ? 0 : instructions_to_reorder * instruction);
    tiling.reorders |= !operand.is_straight;
  }
  return tile * sdk::ceil_div(tiling.tiles, cores) +
         to_start_a_core * std::min<int64_t>(tiling.tiles, cores);
}

}  // namespace

Tiles choose_tiles(const sdk::CheckedProgram& program, const TileCode& code, int32_t cores) {
  std::vector<const sdk::Layout*> layouts;
  for (const auto* group : {&program.inputs, &program.outputs}) {
    for (const sdk::Layout& layout : *group) layouts.push_back(&layout);
  }
  sdk::Loop outer = loop_over(layouts, program.inputs.size());
  outer.rank -= 2;

  Tiles plain{};
  plain.tiling.rows = outer.shape[outer.rank];
  plain.tiling.columns = outer.shape[outer.rank + 1];
  for (size_t i = 0; i < layouts.size(); ++i) {
    const int64_t bytes = sdk::size_of(layouts[i]->dtype);
    TiledOperand& operand = plain.operands.emplace_back();
    operand.outer = sdk::pto::walk_of(outer, i, bytes);
    operand.row_stride = outer.strides[i][outer.rank] * bytes;
    operand.column_stride = outer.strides[i][outer.rank + 1] * bytes;
    operand.format = code.formats[i];
    operand.size_shift = ceil_log2(bytes_of(operand.format));
    operand.part_shift = ceil_log2(bytes) - operand.size_shift;
  }

  // A tile of one element always fits.
  Tiles best{};
  std::optional<double> best_cost;
  const int32_t most = ceil_log2(code.value_lanes);
  for (int32_t rows = 0; rows <= std::min(most, ceil_log2(plain.tiling.rows)); ++rows) {
    const int32_t widest = std::min(most - rows, ceil_log2(plain.tiling.columns));
    for (int32_t columns = 0; columns <= widest; ++columns) {
      Tiles tiles = plain;
      tiles.tiling.row_shift = rows;
      tiles.tiling.column_shift = columns;
      const auto cost = cost_of(tiles, outer.count(), std::ssize(code.instructions), cores);
      if (!cost || (best_cost && *cost >= *best_cost)) continue;
      best = std::move(tiles);
      best_cost = cost;
    }
  }
  return best;
}

}  // namespace oprack::ascend
