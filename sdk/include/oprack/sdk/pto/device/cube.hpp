// A cube core's instructions, for f32 products on tiles of up to `side x depth x side`.
//
// Both factors lie in global memory with k as their fast axis, so that no transfer transposes and
// the hardware pads k with zeros. The tiles in L0 are compact, as the cube wants for a tail.
#pragma once

#include "oprack/sdk/pto/device/core.hpp"

namespace oprack::sdk::pto {

template <int32_t side, int32_t depth>
class Cube {
 public:
  static constexpr Local factor_bytes = side * depth * sizeof(float);
  static constexpr Local sum_bytes = side * side * sizeof(float);

  // The sizes of the product that later instructions work on.
  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;

  // These load a factor from global memory into L1. `stride` is the number of elements from one row
  // of A, or one column of B, to the next.
  OPRACK_CORE void load_left(Local to, Global from, int32_t stride) const {
    load<LeftInL1>(to, ByRows(source(from, m, stride), Shape(m, k), RowStride(stride)), m, k);
  }
  OPRACK_CORE void load_right(Local to, Global from, int32_t stride) const {
    load<RightInL1>(to, ByColumns(source(from, n, stride), Shape(k, n), ColumnStride(stride)), k,
                    n);
  }

  // Moves both factors from L1 to the offset `slot` in L0A and L0B.
  OPRACK_CORE void stage(Local slot, Local left, Local right) const {
    OPRACK_PTO_CHECK(read(PIPE_MTE1, Buffer::l1, left, factor_bytes));
    OPRACK_PTO_CHECK(read(PIPE_MTE1, Buffer::l1, right, factor_bytes));
    OPRACK_PTO_CHECK(write(PIPE_MTE1, Buffer::l0a, slot, factor_bytes));
    OPRACK_PTO_CHECK(write(PIPE_MTE1, Buffer::l0b, slot, factor_bytes));
    auto a_in_l1 = tile_at<LeftInL1>(left, m, k);
    auto b_in_l1 = tile_at<RightInL1>(right, k, n);
    auto a = tile_at<Left>(slot, m, k);
    auto b = tile_at<Right>(slot, k, n);
    isa::TMOV(a, a_in_l1);
    isa::TMOV(b, b_in_l1);
    OPRACK_PTO_CHECK(retire(PIPE_MTE1));
  }

  // Multiplies the factors in `slot`. The product replaces the sum in L0C, or with `adds` joins it.
  OPRACK_CORE void multiply(Local sum, Local slot, bool adds) const {
    OPRACK_PTO_CHECK(read(PIPE_M, Buffer::l0a, slot, factor_bytes));
    OPRACK_PTO_CHECK(read(PIPE_M, Buffer::l0b, slot, factor_bytes));
    OPRACK_PTO_CHECK(write(PIPE_M, Buffer::l0c, sum, sum_bytes));
    auto a = tile_at<Left>(slot, m, k);
    auto b = tile_at<Right>(slot, k, n);
    auto c = tile_at<Sum>(sum, m, n);
    if (adds) {
      isa::TMATMUL_ACC(c, c, a, b);
    } else {
      isa::TMATMUL(c, a, b);
    }
    OPRACK_PTO_CHECK(retire(PIPE_M));
    barrier<PIPE_M>();
  }

  // Stores a sum from L0C into global memory, in rows that are `stride` elements apart.
  OPRACK_CORE void store(Global to, int32_t stride, Local sum) const {
    OPRACK_PTO_CHECK(read(PIPE_FIX, Buffer::l0c, sum, sum_bytes));
    auto c = tile_at<Sum>(sum, m, n);
    ByRows global(pointer_to<float>({to, m, 4 * stride, 4 * n}, PIPE_FIX), Shape(m, n),
                  RowStride(stride));
    isa::TSTORE(global, c);
    OPRACK_PTO_CHECK(retire(PIPE_FIX));
  }

 private:
  static constexpr int any = isa::DYNAMIC;

  using Shape = isa::Shape<1, 1, 1, any, any>;
  using RowStride = isa::Stride<1, 1, 1, any, 1>;
  using ColumnStride = isa::Stride<1, 1, 1, 1, any>;
  using ByRows = isa::GlobalTensor<float, Shape, RowStride, isa::Layout::ND>;
  using ByColumns = isa::GlobalTensor<float, Shape, ColumnStride, isa::Layout::DN>;
  using LeftInL1 = isa::Tile<isa::TileType::Mat, float, side, depth, isa::BLayout::ColMajor, any,
                             any, isa::SLayout::RowMajor>;
  using RightInL1 = isa::Tile<isa::TileType::Mat, float, depth, side, isa::BLayout::RowMajor, any,
                              any, isa::SLayout::ColMajor>;
  using Left = isa::TileLeftCompact<float, side, depth, any, any>;
  using Right = isa::TileRightCompact<float, depth, side, any, any>;
  using Sum = isa::TileAccCompact<float, side, side, any, any>;

  template <class Tile>
  static OPRACK_CORE Tile tile_at(Local at, int32_t rows, int32_t columns) {
    OPRACK_PTO_CHECK(require(rows > 0 && rows <= Tile::Rows && columns > 0 && columns <= Tile::Cols,
                             "capacity: a tile is empty or overfull"));
    Tile tile(rows, columns);
    // PTO leaves this flag uninitialised but reads it on the chip. Only a transposed factor needs
    // it.
    tile.SetKAligned(false);
    isa::TASSIGN(tile, at);
    return tile;
  }

  OPRACK_CORE __gm__ float* source(Global at, int32_t lines, int32_t stride) const {
    OPRACK_PTO_CHECK(require(stride <= 65535, "capacity: a factor's stride has only 16 bits"));
    return pointer_to<float>({at, lines, 4 * stride, 4 * k}, PIPE_MTE2);
  }

  template <class Tile, class Source>
  static OPRACK_CORE void load(Local to, Source from, int32_t rows, int32_t columns) {
    OPRACK_PTO_CHECK(write(PIPE_MTE2, Buffer::l1, to, factor_bytes));
    auto tile = tile_at<Tile>(to, rows, columns);
    isa::TLOAD(tile, from);
    OPRACK_PTO_CHECK(retire(PIPE_MTE2));
  }
};

}  // namespace oprack::sdk::pto
