// The workspace of blocked elimination, as device functions see it.
#pragma once

#include "cuda/factor/elimination.cuh"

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

  OPRACK_DEVICE Workspace(const BlockedState& state, int64_t matrix)
      : n(state.n),
        pitch(state.pitch),
        work(static_cast<T*>(state.work) + matrix * n * pitch),
        pivot_rows(static_cast<T*>(state.pivot_rows) + matrix * block_steps * pitch),
        step_of_row(state.step_of_row + matrix * n),
        row_of_step(state.row_of_step + matrix * n),
        first_zero_pivot(state.first_zero_pivot + matrix) {}

  template <class Piece>
  OPRACK_DEVICE Piece* at(int row, int column) const {
    return reinterpret_cast<Piece*>(work + int64_t{row} * pitch + column);
  }
  OPRACK_DEVICE Pack<T>* in_pivot_row(int step, int column) const {
    return reinterpret_cast<Pack<T>*>(pivot_rows + (step & (block_steps - 1)) * pitch + column);
  }

  // Fills `pivot_rows` for an update, with all threads along the grid's first axis.
  // `rows` begins with the first step's.
  OPRACK_DEVICE void keep_pivot_rows(const StepArguments& update, const int* rows) const {
    constexpr int run = 4;
    const int threads = gridDim.x * blockDim.x;
    const int packs = (update.columns.size() + update_columns - 1) / update_columns *
                      (update_columns / Pack<T>::size);
    const int count = update.steps.size() * packs;
    for (int first = blockIdx.x * blockDim.x + threadIdx.x; first < count; first += run * threads) {
      Pack<T> values[run];
      Pack<T>* targets[run];
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const int item = min(first + i * threads, count - 1);
        const int column = update.columns.begin + item % packs * Pack<T>::size;
        values[i] = *at<Pack<T>>(rows[item / packs], column);
        targets[i] = in_pivot_row(update.steps.begin + item / packs, column);
      }
#pragma unroll
      for (int i = 0; i < run; ++i) {
        if (first + i * threads < count) *targets[i] = values[i];
      }
    }
  }
};

}  // namespace oprack::blas::cuda
