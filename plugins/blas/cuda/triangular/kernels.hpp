// The device functions for triangular products and systems. All take a lower triangle.
#pragma once

#include "cuda/common/strips.hpp"

namespace oprack::blas::cuda {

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
// For n up to `leaf_order`.
DeviceFunction<TriangularArguments> triangular_leaf(oprack_dtype dtype, int n, size_t shared_bytes);

// Recomputes, from the triangle alone, each column of a product whose last element is not finite.
// A thread checks one column of one matrix.
DeviceFunction<TriangularArguments> column_repair(oprack_dtype dtype);

// Solves in place in out, for any n, in one launch. A problem is one column of one matrix, and has
// a block for every `leaf_order` rows.
struct ChainArguments {
  TriangularArguments system;
  int problems = 0;
  unsigned* counters = nullptr;  // the next ticket, then each problem's progress; initially 0
};
DeviceFunction<ChainArguments> chained_substitution(oprack_dtype dtype);

}  // namespace oprack::blas::cuda
