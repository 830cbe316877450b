// A request as every device's kernels see it: sizes, strides and the loop over the batch.
#pragma once

#include <utility>

#include "oprack/sdk/arguments.hpp"
#include "oprack/sdk/loop.hpp"
#include "ops/arguments.hpp"

namespace oprack::blas {

// One matrix of an operand, with op() folded in. Strides count elements and have any sign; that of
// an axis of extent 1 may be anything.
struct MatrixLayout {
  oprack_dtype dtype{};
  int64_t row_stride = 0;     // from one row to the next
  int64_t column_stride = 0;  // from one column to the next
  bool conjugate = false;     // never set for a real dtype

  MatrixLayout() = default;
  explicit MatrixLayout(const sdk::Layout& layout, Transpose op = Transpose::none)
      : dtype(layout.dtype),
        row_stride(sdk::stride(layout, op == Transpose::none ? -2 : -1)),
        column_stride(sdk::stride(layout, op == Transpose::none ? -1 : -2)),
        conjugate(op == Transpose::conjugate && sdk::is_complex_dtype(layout.dtype)) {}

  MatrixLayout transposed() const {
    MatrixLayout other = *this;
    std::swap(other.row_stride, other.column_stride);
    return other;
  }
};

// out (m x n) = alpha a (m x k) b (k x n) + beta c. Only k may be 0. If out is complex, any of the
// others may be real.
struct GemmProblem {
  enum Operand { a_operand, b_operand, c_operand, out_operand };  // of `batch`

  int64_t m, n, k;
  MatrixLayout a, b, c, out;  // without an input c, `c` repeats `out` and beta is 0
  Precision precision;
  sdk::Loop batch;

  explicit GemmProblem(const sdk::Arguments& arguments)
      : m(sdk::extent(arguments.output(), -2)),
        n(sdk::extent(arguments.output(), -1)),
        precision(arguments.choice<Precision>(gemm_precision)) {
    const auto op_a = arguments.choice<Transpose>(gemm_trans_a);
    const sdk::Layout* const operands[] = {
        &arguments.input(gemm_a), &arguments.input(gemm_b),
        arguments.has_input(gemm_c) ? &arguments.input(gemm_c) : &arguments.output(),
        &arguments.output()};
    k = sdk::extent(*operands[a_operand], op_a == Transpose::none ? -1 : -2);
    a = MatrixLayout(*operands[a_operand], op_a);
    b = MatrixLayout(*operands[b_operand], arguments.choice<Transpose>(gemm_trans_b));
    c = MatrixLayout(*operands[c_operand]);
    out = MatrixLayout(*operands[out_operand]);
    batch = sdk::make_loop(operands, arguments.output().rank - 2, sdk::LoopOrder::row_major);
  }
};

// Serves inverse and inverse_ex. n is 0 only for inverse_ex, which must then still zero `info`.
struct InverseProblem {
  enum Operand { a_operand, out_operand, info_operand };  // of `batch`

  int64_t n;
  bool has_info;  // if not, a singular matrix is a data error with its index in `batch`
  MatrixLayout a, out;
  sdk::Loop batch;

  explicit InverseProblem(const sdk::Arguments& arguments)
      : n(sdk::extent(arguments.input(0), -1)),
        has_info(arguments.output_count() > inverse_info),
        a(arguments.input(0)),
        out(arguments.output(inverse_out)) {
    const sdk::Layout* const operands[] = {
        &arguments.input(0), &arguments.output(inverse_out),
        &arguments.output(has_info ? inverse_info : inverse_out)};
    batch = sdk::make_loop(operands, arguments.input(0).rank - 2, sdk::LoopOrder::row_major);
  }
};

}  // namespace oprack::blas
