// The workspace of blocked elimination, as device functions see it.
#pragma once

#include "cuda/elimination.cuh"

namespace oprack::blas::cuda {

// One matrix's parts of the state.
template <class T>
struct Workspace {
  int n, pitch;
  T* work;
  T* pivot_rows;
  int* step_of_row;
  int* row_of_step;
  int* first_zero_pivot;
  int step_mask;

  OPRACK_DEVICE Workspace(const BlockedState& state, int64_t matrix)
      : n(state.n),
        pitch(state.pitch),
        work(static_cast<T*>(state.work) + matrix * n * pitch),
        pivot_rows(static_cast<T*>(state.pivot_rows) + matrix * state.block_steps * pitch),
        step_of_row(state.step_of_row + matrix * n),
        row_of_step(state.row_of_step + matrix * n),
        first_zero_pivot(state.first_zero_pivot + matrix),
        step_mask(state.block_steps - 1) {}

  template <class Piece>
  OPRACK_DEVICE Piece* at(int row, int column) const {
    return reinterpret_cast<Piece*>(work + int64_t{row} * pitch + column);
  }
  OPRACK_DEVICE Pack<T>* in_pivot_row(int step, int column) const {
    return reinterpret_cast<Pack<T>*>(pivot_rows + (step & step_mask) * pitch + column);
  }
};

}  // namespace oprack::blas::cuda
