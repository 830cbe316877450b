// The innermost level of a matrix product: one block, computed a register tile at a time.
#pragma once

#include "cpu/common/matrix.hpp"

namespace oprack::blas {

// The real and imaginary parts of a complex row each take a row of registers.
template <class Factor>
inline constexpr int tile_rows = 6 / parts<Factor>;

// out (m x n) = alpha a (m x k) b (k x n) + beta c. Factors are of type T, or real under a
// complex T.
template <class Factor, class T = Factor>
struct Block {
  int64_t m, n, k;
  const Factor* a;
  int64_t a_row_stride, a_column_stride;
  Panels<Factor> b;
  const T* c;  // not read if beta is 0; may be `out`
  int64_t c_row_stride;
  T* out;
  int64_t out_row_stride;
  T alpha, beta;
  bool conjugate_a = false, conjugate_b = false;
  bool prefetches = false;  // for when a and c are far from the processor
};

template <class Factor, class T>
void multiply(const Block<Factor, T>& block);

// How many products there are, and the elements from each one's operands to the next one's.
struct Series {
  int64_t count;
  int64_t a_stride, b_stride, c_stride, out_stride;
};

// Computes a series of small blocks, each tile for all of them in turn. b is an ordinary row-major
// matrix.
template <class T>
void multiply_series(const Block<T>& first, const Series& series);

}  // namespace oprack::blas
