// The device functions that eliminate with pivoting, for inverses and for large systems.
//
// An inverse is Gauss-Jordan elimination in place, which swaps no rows. If step s takes its pivot
// from row r(s), then element (r(s), t) of the eliminated matrix is element (s, r(t)) of the
// inverse.
#pragma once

#include "cuda/common/staging.hpp"

namespace oprack::blas::cuda {

// Declines a square matrix of more rows than 32-bit offsets within a block of them allow.
int checked_order(int64_t n);

// Of an inverse, a system or a Cholesky factor.
struct EliminationOperands {
  int n = 0;
  int64_t batch = 0;
  Matrices a, out, info;  // without info, a singular matrix goes to `report`
  bool has_info = false;
  int64_t* report = nullptr;
  int64_t report_tag = 0;

  EliminationOperands() = default;
  template <class Problem>
  explicit EliminationOperands(const Problem& problem)
      : n(checked_order(problem.n)),
        batch(problem.batch.count()),
        a(problem.a, problem.batch, Problem::a_operand),
        out(problem.out, problem.batch, Problem::out_operand),
        info({}, problem.batch, Problem::info_operand),
        has_info(problem.has_info) {}
  // A copy with a launch's pointers.
  EliminationOperands bind(const sdk::Launch& launch) const;
};

struct WholeArguments {
  EliminationOperands operands;
  bool is_packed = false;  // whether a and out are both row-major with no gaps
  Divisor padding;         // elements of those for each one that `odd_pitch` adds
};

// A function that holds whole matrices in registers. It is empty if they are too large.
struct WholeInverse {
  DeviceFunction<WholeArguments> function;
  int matrices_per_block = 1;
};
WholeInverse whole_inverse(oprack_dtype dtype, int n);

// Columns in one tile of an update. Rows in the workspace are padded to a multiple of it.
inline constexpr int update_columns = 32;

// The most steps that `update` applies at once. A power of two.
inline constexpr int block_steps = 64;

// The steps in a block that is applied by gemm.
inline constexpr int wide_steps = 256;

// The threads of each block, where several share a panel.
inline constexpr int shared_panel_threads = 256;

// The 8-byte words by which one block of a panel offers its best row to the others.
inline constexpr int offer_words = 66;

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
  uint64_t* offers = nullptr;       // two for each block of a panel; they start as zeros
};

struct TransferArguments {
  EliminationOperands operands;
  int64_t first_matrix;
  BlockedState state;
};

struct StepArguments {
  BlockedState state;
  Range steps;
  Range columns;  // of the update that follows the steps; it passes over their own
  // Whether to leave LU factors. Earlier pivot rows must then have been swapped to the top.
  bool factors = false;
};

// The rows above it have no part in a panel. A row's place in its group of 32 stays its lane's.
OPRACK_HOST_DEVICE inline int first_panel_row(Range steps, bool factors) {
  return factors ? steps.begin & -warp_size : 0;
}

struct LiftArguments {
  BlockedState state;
  Range steps;
  void* multipliers;  // for each matrix, n rows of `wide_steps`
  void* pivot_rows;   // for each matrix, `wide_steps` rows of `pitch`
};

// The last axis of each grid runs over matrices.
struct BlockedInverse {
  // From a to `work`, and from `work` to out. A block has one warp for each row. Past the end of
  // the batch, `load` repeats the last matrix.
  DeviceFunction<TransferArguments> load, store;
  // Fills `pivot_rows` for steps that are more than one panel.
  DeviceFunction<StepArguments> gather;
  // Applies steps to other columns. A block has a tile of `update_rows` x `update_columns`.
  DeviceFunction<StepArguments> update;
  int update_rows = 0;
  // Moves out the two factors of an update by gemm. A block has one row.
  DeviceFunction<LiftArguments> lift;
  // Brings a panel's pivot rows to its top. A block has `update_columns` of `columns`.
  DeviceFunction<StepArguments> swap;
  // Gives each matrix's status, with one thread.
  DeviceFunction<TransferArguments> report;
};
BlockedInverse blocked_inverse(oprack_dtype dtype);

// Takes at most `width` steps on their own columns alone, and fills `pivot_rows` for them
// unless it leaves factors. The blocks along the grid's first axis share a matrix's rows; if there
// are several, they must be launched together.
struct PanelElimination {
  DeviceFunction<StepArguments> function;
  int width = 0;
  int block_rows = 0;
  int64_t most_matrices = 0;  // in one launch
};
// A whole panel must fit in the device's registers. A narrow one is slower, but can be taller.
enum class PanelShape { wide, narrow };
PanelElimination panel_elimination(oprack_dtype dtype, int n, PanelShape shape);

}  // namespace oprack::blas::cuda
