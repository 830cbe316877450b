// How the kernels for small triangles and small systems divide their work. A block stages several
// matrices a in shared memory, each with a strip of the columns of b.
#pragma once

#include "cuda/common/staging.hpp"

namespace oprack::blas::cuda {

// The largest matrix that these kernels take. Blocked algorithms recurse down to this order.
inline constexpr int leaf_order = 2 * warp_size;

// A team works on this many columns at a time.
inline constexpr int team_columns = 4;

// The grid's first axis covers the batch, and its second axis the strips.
struct Strips {
  int64_t columns = 0;  // of b
  int width = 0;        // of a strip
  int count = 0;        // matrices in a block
  // Each matrix has `teams` teams of `lanes` threads. Lanes divide the rows, and teams the columns.
  int lanes = 0, teams = 0;
  Staging a, b, out;
};

}  // namespace oprack::blas::cuda
