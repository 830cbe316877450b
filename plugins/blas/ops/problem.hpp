// A gemm or inverse request in the form that every device's kernels use: sizes, strides, the loop
// over the batch, and the positions of the operands in a launch.
#pragma once

#include <utility>

#include "oprack/sdk/arguments.hpp"
#include "oprack/sdk/loop.hpp"
#include "ops/arguments.hpp"

namespace oprack::blas {

// One matrix of an operand, after op(). Strides count elements and may be negative. The stride of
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
  enum Operand { a_operand, b_operand, c_operand, out_operand };  // positions in `batch`

  int64_t m, n, k;
  MatrixLayout a, b, c, out;  // without an input c, `c` repeats `out` and beta is 0
  Precision precision;
  sdk::Loop batch;
  int a_input, b_input, c_input, alpha_scalar, beta_scalar;  // positions in a launch

  explicit GemmProblem(const sdk::Arguments& arguments)
      : m(sdk::extent(arguments.output(), -2)),
        n(sdk::extent(arguments.output(), -1)),
        precision(arguments.choice<Precision>("precision")),
        a_input(arguments.input_index("a")),
        b_input(arguments.input_index("b")),
        c_input(arguments.input_index("c")),
        alpha_scalar(arguments.scalar_index("alpha")),
        beta_scalar(arguments.scalar_index("beta")) {
    const auto op_a = arguments.choice<Transpose>("trans_a");
    const sdk::Layout* const operands[] = {
        &arguments.input("a"), &arguments.input("b"),
        arguments.has_input("c") ? &arguments.input("c") : &arguments.output(),
        &arguments.output()};
    k = sdk::extent(*operands[a_operand], op_a == Transpose::none ? -1 : -2);
    a = MatrixLayout(*operands[a_operand], op_a);
    b = MatrixLayout(*operands[b_operand], arguments.choice<Transpose>("trans_b"));
    c = MatrixLayout(*operands[c_operand]);
    out = MatrixLayout(*operands[out_operand]);
    batch = sdk::make_loop(operands, arguments.output().rank - 2, sdk::LoopOrder::row_major);
  }
};

// A request for inverse or inverse_ex. n is 0 only for inverse_ex, which must still zero `info`.
struct InverseProblem {
  enum Operand { a_operand, out_operand, info_operand };  // positions in `batch`

  int64_t n;
  bool has_info;  // if not, a singular matrix is a data error with its index in `batch`
  MatrixLayout a, out;
  sdk::Loop batch;
  int a_input, info_output;  // positions in a launch; `info_output` is 0 without `has_info`

  explicit InverseProblem(const sdk::Arguments& arguments)
      : n(sdk::extent(arguments.input("a"), -1)),
        has_info(arguments.has_output("info")),
        a(arguments.input("a")),
        out(arguments.output()),
        a_input(arguments.input_index("a")),
        info_output(has_info ? arguments.output_index("info") : 0) {
    const sdk::Layout* const operands[] = {&arguments.input("a"), &arguments.output(),
                                           &arguments.output(info_output)};
    batch = sdk::make_loop(operands, arguments.input("a").rank - 2, sdk::LoopOrder::row_major);
  }
};

}  // namespace oprack::blas
