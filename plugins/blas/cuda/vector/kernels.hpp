// The device functions that pass once over their operands: reductions along rows, and updates of
// each element.
#pragma once

#include "cuda/gemm/kernels.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas::cuda {

inline constexpr int vector_threads = 256;

// The elements that a thread loads at once.
OPRACK_HOST_DEVICE constexpr int run_length(int64_t element_bytes) {
  return element_bytes > 8 ? 4 : 8;
}

// The part of a matrix that an operation reads or updates.
enum class Region { all, lower, upper };

inline Region region_of(Triangle triangle) {
  return triangle == Triangle::lower ? Region::lower : Region::upper;
}

enum class Reduction { product, asum, nrm2, iamax };

// An upper bound on the size of any reduction's partial result.
inline constexpr int partial_bytes = 32;

// Reduces each row of a to an element of out. A product is out = alpha a b + beta c, where n is 1.
struct ReductionArguments {
  GemmArguments gemm;
  Region region = Region::all;
  bool is_unit = false;  // a's diagonal counts as 1
  // This many threads share each row. With `lanes_adjoin` they are consecutive threads; otherwise
  // consecutive threads take consecutive rows.
  int lanes = 1;
  bool lanes_adjoin = true;
  // If `partials` is set, the grid's second axis cuts each row into parts and stores their results
  // there. A second launch, with `finishes` set, reduces the partial results.
  void* partials = nullptr;
  int parts = 1;
  int64_t part_length = 0;
  bool finishes = false;
};
DeviceFunction<ReductionArguments> row_reduction(oprack_dtype dtype, Reduction kind);

// What an update does to the diagonal. `ones` replaces a's diagonal before beta multiplies it.
enum class NewDiagonal { as_computed, real, ones };

// alpha x y^T. The vectors are matrices of one column.
struct OuterProduct {
  oprack_scalar alpha{};
  Matrices x, y;
};

// Within the region, out is beta a plus the first `terms` products. A null a counts as 0.
struct UpdateArguments {
  int64_t m = 0, n = 0, batch = 0;
  Matrices a, out;
  int64_t a_first = 0, out_first = 0;  // the first batch index to use in a and in out
  oprack_scalar beta{1, 0, 0};
  int terms = 0;
  OuterProduct products[2];
  Region region = Region::all;
  bool clears_rest = false;  // outside the region, out is 0 instead of a
  NewDiagonal diagonal = NewDiagonal::as_computed;
  int lanes = 0;  // a block's threads along a row
};

// Launches an update, with neighbouring threads along the dense axis of out.
class MatrixUpdate {
 public:
  explicit MatrixUpdate(oprack_dtype dtype);
  void launch(UpdateArguments arguments, cudaStream_t stream) const;

 private:
  DeviceFunction<UpdateArguments> function_;
};

}  // namespace oprack::blas::cuda
