// One matrix's parts of the workspace of blocked elimination, with their types.
#pragma once

#include "cuda/factor/blocked_kernels.hpp"
#include "cuda/factor/elimination.cuh"

namespace oprack::blas::cuda {

template <class T>
struct Workspace {
  int n, pitch, depth;
  T* work;
  PackedNoise* noise;
  int* original_row;
  int* step_of_row;
  int* row_of_step;
  int* first_zero_pivot;
  T* multipliers;
  T* triangle;
  T* pivot_rows;
  Aligned<T>* reciprocals;

  OPRACK_DEVICE Workspace(const BlockedState& state, int64_t matrix)
      : n(state.n),
        pitch(state.pitch),
        depth(state.depth),
        work(static_cast<T*>(state.work) + matrix * n * pitch),
        noise(state.noise + matrix * n * padded_order(n)),
        original_row(state.original_row + matrix * n),
        step_of_row(state.step_of_row + matrix * n),
        row_of_step(state.row_of_step + matrix * n),
        first_zero_pivot(state.first_zero_pivot + matrix),
        multipliers(static_cast<T*>(state.multipliers) + matrix * depth * pitch),
        triangle(static_cast<T*>(state.triangle) + matrix * depth * depth),
        pivot_rows(static_cast<T*>(state.pivot_rows) + matrix * depth * pitch),
        reciprocals(static_cast<Aligned<T>*>(state.reciprocals) + matrix * n) {}

  // Each accessor views the elements from a position on as an `Aligned<T>` or a `Pack<T>`.
  template <class Piece = Aligned<T>>
  OPRACK_DEVICE Piece* at(int row, int column) const {
    return reinterpret_cast<Piece*>(work + int64_t{row} * pitch + column);
  }
  template <class Piece = Aligned<T>>
  OPRACK_DEVICE Piece* multiplier_at(int step, int row) const {
    return reinterpret_cast<Piece*>(multipliers + (slot(step) * pitch + row));
  }
  template <class Piece = Aligned<T>>
  OPRACK_DEVICE Piece* triangle_at(int step, int earlier_step) const {
    return reinterpret_cast<Piece*>(triangle + (slot(step) * depth + slot(earlier_step)));
  }
  OPRACK_DEVICE Pack<T>* pivot_row_at(int step, int column) const {
    return reinterpret_cast<Pack<T>*>(pivot_rows + (slot(step) * pitch + column));
  }

  // Noise levels are written by rows and read by columns. They are stored in vertical bands that
  // are one 32-byte memory sector wide, which suits both directions.
  OPRACK_DEVICE PackedNoise* noise_at(int row, int column) const {
    constexpr int band = 32 / sizeof(PackedNoise);
    return noise + int64_t{column & -band} * n + (row * band + (column & (band - 1)));
  }

  OPRACK_DEVICE int slot(int step) const { return step & (depth - 1); }
};

}  // namespace oprack::blas::cuda
