// The device functions for matrices of at most `leaf_order` rows: triangular products and systems,
// Cholesky factors and general systems. Larger triangles and factors are made of these.
#pragma once

#include "cuda/inverse_kernels.hpp"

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
DeviceFunction<TriangularArguments> triangular_leaf(oprack_dtype dtype, size_t shared_bytes);

// The copies of a and b lie side by side, in rows of one pitch.
struct SystemArguments {
  InverseArguments operands;
  Matrices b;
  Strips strips;
};
DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes);

// A thread of `cholesky_leaf` holds a square of this side, spread over the matrix.
inline constexpr int cholesky_square = 4;

struct CholeskyArguments {
  InverseArguments operands;
  int first_step = 0;  // above 0, the leaf is a later block, and earlier failures stand
  Divisor side;        // a matrix's threads along each side
  int count = 0;       // matrices in a block
};
DeviceFunction<CholeskyArguments> cholesky_leaf(oprack_dtype dtype, int threads,
                                                size_t shared_bytes);

}  // namespace oprack::blas::cuda
