// The array functions that the pack's derivative rules share.
#pragma once

#include <tuple>

#include "oprack/sdk/derivative.hpp"
#include "ops/arguments.hpp"

namespace oprack::blas {

using namespace sdk::compose;

inline Array column(const Array& x) { return expand_dims(x, -1); }

// BLAS's op(x). Each of the three is its own inverse and its own adjoint.
inline Array transposed(const Array& x, Transpose trans) {
  if (trans == Transpose::none) return x;
  return trans == Transpose::plain ? matrix_transpose(x) : adjoint(x);
}

// Zeroes the other triangle, and the diagonal too if `is_strict`.
inline Array triangle_of(const Array& x, Triangle uplo, bool is_strict = false) {
  const Array row = arange(x, x.extent(-1), 1);
  const Array col = arange(x, x.extent(-1));
  const Array& larger = uplo == Triangle::lower ? row : col;
  const Array& smaller = uplo == Triangle::lower ? col : row;
  return select(is_strict ? larger > smaller : larger >= smaller, x, 0);
}

inline Array with_diagonal(const Array& x, const Array& on_diagonal) {
  return select(arange(x, x.extent(-1), 1) == arange(x, x.extent(-1)), on_diagonal, x);
}

// The gradient of the matrices `input`, given that op(input) has the gradient `factor left right`.
//
// If the input is a single matrix beside a batch, its gradient is a sum over the batch. One long
// product gives that sum without a product for each item, which could need far more memory.
inline Array product_gradient(const Array& input, Transpose trans, Array left, Array right,
                              LaunchNumber factor, Settings settings = {}) {
  if (trans != Transpose::none) {
    std::tie(left, right) = std::pair(transposed(right, trans), transposed(left, trans));
    if (trans == Transpose::conjugate) factor = conj(factor);
  }
  settings.emplace_back("alpha", factor);
  const Array product = matmul(left, right, settings);
  const int64_t count = sdk::element_count(product.layout(), 2);
  if (count == 1 || sdk::element_count(input.layout(), 2) != 1) return product;
  const auto stacked = [&](const Array& x) {
    Shape shape = product.shape();
    shape.end()[-2] = x.extent(-2);
    shape.back() = x.extent(-1);
    return reshape(broadcast_to(x, shape), {count * x.extent(-2), x.extent(-1)});
  };
  return matmul(matrix_transpose(stacked(matrix_transpose(left))), stacked(right), settings);
}

}  // namespace oprack::blas
