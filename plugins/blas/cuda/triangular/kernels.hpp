// The device functions for matrices of at most `leaf_order` rows: triangular products and systems,
// Cholesky factors and general systems. Larger triangles and factors are made of these.
#pragma once

#include "cuda/factor/inverse_kernels.hpp"

namespace oprack::blas::cuda {

inline constexpr int leaf_order = 2 * warp_size;

// A block's work: `count` matrices a, each with a strip of the columns of b. The grid's first axis
// runs over the batch, and its second, which may fall short, over strips.
struct Strips {
  int64_t columns = 0;  // of b
  int width = 0;
  int count = 0;
  // A matrix's threads are `teams` groups of `lanes`. Lanes share rows, and teams columns.
  int lanes = 0, teams = 0;
  Staging a, b, out;
};

// A team takes this many columns at a time.
inline constexpr int team_columns = 4;

// out = alpha a b, or a out = alpha b, where a is lower triangular.
struct TriangularArguments {
  bool solves = false;
  bool is_unit = false;
  int n = 0;
  int64_t batch = 0;
  oprack_scalar alpha{1, 0, 0};
  Matrices a, b, out;
  Strips strips;
};
DeviceFunction<TriangularArguments> triangular_leaf(oprack_dtype dtype, int n, size_t shared_bytes);

// Computes again each column of the product whose last element is not finite, from the triangle
// alone. A thread looks at one column of one matrix.
DeviceFunction<TriangularArguments> column_repair(oprack_dtype dtype);

// Solves in place in out, at any order, with one block for every `leaf_order` rows of each problem.
// A problem is one column of one matrix.
struct ChainArguments {
  TriangularArguments system;
  int problems = 0;
  unsigned* counters = nullptr;  // a ticket, then each problem's progress; they start as zeros
};
DeviceFunction<ChainArguments> chained_substitution(oprack_dtype dtype);

// The copies of a and b lie side by side, in rows of one pitch.
struct SystemArguments {
  EliminationOperands operands;
  Matrices b;
  Strips strips;
};
DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes);

// A thread of a Cholesky factor holds a square of this side, spread over the matrix.
inline constexpr int cholesky_square = 4;

// The rows below the diagonal block that a block of `cholesky_panel` finishes.
inline constexpr int panel_rows = 32;

struct CholeskyArguments {
  EliminationOperands operands;
  int first_step = 0;                          // of a panel
  Divisor side{leaf_order / cholesky_square};  // a matrix's threads along each side
  int count = 1;                               // matrices in a block
};
// Finishes the rows below one diagonal block; the grid's second axis runs over them. Every block
// factors the diagonal block for itself, so none may write it.
DeviceFunction<CholeskyArguments> cholesky_panel(oprack_dtype dtype);
// Factors every diagonal block, after all panels; the grid's second axis runs over them.
DeviceFunction<CholeskyArguments> cholesky_diagonal(oprack_dtype dtype, int threads,
                                                    size_t shared_bytes);

}  // namespace oprack::blas::cuda
