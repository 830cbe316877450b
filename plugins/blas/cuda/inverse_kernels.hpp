// The device functions behind inverse and inverse_ex.
//
// All do Gauss-Jordan elimination in place, and swap no rows. If step s takes its pivot from row
// r(s), then element (r(s), t) of the eliminated matrix is element (s, r(t)) of the inverse.
#pragma once

#include "cuda/device_function.hpp"
#include "cuda/matrices.hpp"

namespace oprack::blas::cuda {

struct InverseArguments {
  int n = 0;
  int64_t batch = 0;
  Matrices a, out, info;  // without info's data, a singular matrix goes to `report`
  int64_t* report = nullptr;
  int64_t report_tag = 0;

  InverseArguments() = default;
  explicit InverseArguments(const InverseProblem& problem);
  // A copy with a launch's pointers.
  InverseArguments bind(const sdk::Launch& launch, bool has_info) const;
};

// A function that holds whole matrices in registers. It is empty if they are too large.
struct WholeInverse {
  DeviceFunction<InverseArguments> function;
  int matrices_per_block = 1;
};
WholeInverse whole_inverse(oprack_dtype dtype, int n);

struct Range {
  int begin = 0, end = 0;

  OPRACK_HOST_DEVICE int size() const { return end - begin; }
  OPRACK_HOST_DEVICE bool holds(int index) const { return index >= begin && index < end; }
};

// Columns in one tile of an update. Rows in the workspace are padded to a multiple of it.
inline constexpr int update_columns = 32;

// The steps in the widest block. A power of two.
inline constexpr int block_steps = 64;

// Some matrices of a batch during blocked elimination. Each array has one part for each matrix.
struct BlockedState {
  int n = 0;
  int pitch = 0;  // elements in a row of `work` and of `pivot_rows`
  void* work = nullptr;
  // The pivot rows that the next update needs, by step modulo `block_steps`.
  void* pivot_rows = nullptr;
  int* step_of_row = nullptr;  // -1 until the row gives a pivot
  int* row_of_step = nullptr;
  int* first_zero_pivot = nullptr;  // one number, counted from 1
};

struct TransferArguments {
  InverseArguments operands;
  int64_t first_matrix;
  BlockedState state;
};

struct StepArguments {
  BlockedState state;
  Range steps;
  Range columns;  // of the update that follows the steps; it passes over their own
};

// The last axis of each grid runs over matrices.
struct BlockedInverse {
  // From a to `work`, and from `work` to out. A block has one warp for each row.
  DeviceFunction<TransferArguments> load, store;
  // Fills `pivot_rows` for steps that are more than one panel.
  DeviceFunction<StepArguments> gather;
  // Applies steps to other columns. A block has a tile of `update_rows` x `update_columns`.
  DeviceFunction<StepArguments> update;
  int update_rows = 0;
};
BlockedInverse blocked_inverse(oprack_dtype dtype);

// Takes at most `width` steps on their own columns alone, and fills `pivot_rows` for them. It has
// one block for each matrix.
struct PanelElimination {
  DeviceFunction<StepArguments> function;
  int width = 0;
};
PanelElimination panel_elimination(oprack_dtype dtype, int n);

}  // namespace oprack::blas::cuda
