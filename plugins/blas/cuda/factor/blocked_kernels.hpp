// The device functions of blocked elimination in the workspace: Gauss-Jordan for large inverses,
// and LU for large systems. elimination.cuh describes a single step.
//
// A panel function takes a few steps on the panel's own columns, and records their multipliers M.
// Two more functions then apply those steps to other columns:
//   substitute: W = inverse(L) R, by forward substitution. R is the steps' pivot rows, and the unit
//               lower triangle L is their rows of M. Row s of W is pivot row s as step s sees it.
//   update:     columns -= M W.
// This is the arithmetic of unblocked elimination, so it has the same accuracy. Multiplying R by
// the eliminated panel would save the substitution. But that panel holds the explicit inverse of a
// diagonal block, and the error would grow with that block's condition number.
#pragma once

#include "cuda/common/device_function.hpp"
#include "cuda/factor/operands.hpp"

namespace oprack::blas::cuda {

// The columns in one tile of an update. Rows in the workspace are padded to a multiple of it.
inline constexpr int update_columns = 32;

OPRACK_HOST_DEVICE inline int padded_order(int n) {
  return (n + update_columns - 1) / update_columns * update_columns;
}

// The most steps that `substitute` and `update` apply at once. It is a power of two.
inline constexpr int block_steps = 64;

// The steps that one gemm applies. It is a power of two.
inline constexpr int wide_steps = 256;

// The threads in each block, when several blocks share a panel.
inline constexpr int shared_panel_threads = 256;

// The 8-byte words in which one block of a panel offers its best row to the other blocks.
inline constexpr int offer_words = 66;

// The workspace. Each array has one part for each matrix of the round.
struct BlockedState {
  int n = 0;
  int pitch = 0;  // elements in a row of `work` or `pivot_rows`
  int depth = 0;  // the latest steps that a Gauss-Jordan elimination records; 0 for LU
  void* work = nullptr;
  PackedNoise* noise = nullptr;     // of each original element; see `Workspace::noise_at`
  int* original_row = nullptr;      // where each row was before LU's swaps
  int* step_of_row = nullptr;       // -1 until the row gives a pivot
  int* row_of_step = nullptr;       // the inverse of `step_of_row`
  int* first_zero_pivot = nullptr;  // one number, counted from 1
  uint64_t* offers = nullptr;       // two for each block of a panel, initially 0

  // Only Gauss-Jordan uses the rest. The first three are indexed by step modulo `depth`.
  void* multipliers = nullptr;  // M transposed: `depth` rows of `pitch`
  void* triangle = nullptr;     // L: `depth` rows of `depth`, set only below the diagonal
  void* pivot_rows = nullptr;   // W: `depth` rows of `pitch`
  void* reciprocals = nullptr;  // of all n pivots
};

struct TransferArguments {
  FactorOperands operands;
  int64_t first_matrix;
  BlockedState state;
};

struct StepArguments {
  BlockedState state;
  Range steps;
  Range columns;  // the steps are applied to these columns, except for their own

  OPRACK_HOST_DEVICE bool is_lu() const { return state.depth == 0; }
  // LU has swapped the earlier pivot rows to the top, so its panels start lower down. They start at
  // a multiple of 32, so that a row always belongs to the same lane.
  OPRACK_HOST_DEVICE int first_panel_row() const { return is_lu() ? steps.begin & -warp_size : 0; }
};

// The last axis of every grid covers the matrices of the round.
struct BlockedFunctions {
  // `load` copies a to `work`, and `store` copies the inverse to out, with one warp for each row.
  // Past the end of the batch, `load` repeats the last matrix.
  DeviceFunction<TransferArguments> load, store;
  // Computes W. A block takes `update_columns` columns.
  DeviceFunction<StepArguments> substitute;
  // Subtracts M W. A block takes a tile of `update_rows` x `update_columns`.
  DeviceFunction<StepArguments> update;
  int update_rows = 0;
  // Moves R to `pivot_rows`, for steps that trsm and gemm apply. A block takes one row.
  DeviceFunction<StepArguments> gather;
  // Swaps an LU panel's pivot rows to its top. A block takes `update_columns` columns.
  DeviceFunction<StepArguments> swap;
  // Reports each matrix's status, with one thread.
  DeviceFunction<TransferArguments> report;
};
BlockedFunctions blocked_functions(oprack_dtype dtype);

// Takes at most `width` steps on the panel's own columns. The blocks along the grid's first axis
// divide a matrix's rows. If there are several, they need a cooperative launch.
struct PanelElimination {
  DeviceFunction<StepArguments> function;
  int width = 0;
  int block_rows = 0;
  int64_t most_matrices = 0;  // in one launch
};
// A whole panel must fit in the device's registers. A narrow panel is slower, but can be taller.
enum class PanelShape { wide, narrow };
PanelElimination panel_elimination(oprack_dtype dtype, int n, PanelShape shape);

}  // namespace oprack::blas::cuda
