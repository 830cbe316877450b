// Requests for the vector, matrix-vector and triangular operators and the solvers, in the form that
// every device's kernels use. All operands have one dtype, except for an index, a status or a norm.
#pragma once

#include <initializer_list>

#include "ops/problem.hpp"

namespace oprack::blas {

// The loop over the leading axes, in the order of batch indices.
inline sdk::Loop batch_loop(std::initializer_list<const sdk::Layout*> operands, int rank) {
  return sdk::make_loop({operands.begin(), operands.size()}, rank, sdk::LoopOrder::row_major);
}

// The vectors along the last axis, as matrices of one column.
inline MatrixLayout column_layout(const sdk::Layout& vectors) {
  MatrixLayout layout;
  layout.dtype = vectors.dtype;
  layout.row_stride = sdk::stride(vectors, -1);
  layout.column_stride = 1;
  return layout;
}

// A request for asum, nrm2, iamax or dot. n may be 0.
struct ReductionProblem {
  enum Operand { x_operand, y_operand, out_operand };  // positions in `batch`

  oprack_dtype dtype;  // of the inputs
  int64_t n;
  int64_t x_stride, y_stride;  // with one input, y repeats x
  bool conjugate;              // whether dot conjugates x; never set for a real dtype
  sdk::Loop batch;
  int x_input, y_input;  // positions in a launch

  explicit ReductionProblem(const sdk::Arguments& arguments) {
    const bool has_y = arguments.has_input("y");
    const sdk::Layout &x = arguments.input("x"), &y = has_y ? arguments.input("y") : x;
    x_input = arguments.input_index("x");
    y_input = has_y ? arguments.input_index("y") : x_input;
    dtype = x.dtype;
    n = sdk::extent(x, -1);
    x_stride = sdk::stride(x, -1);
    y_stride = sdk::stride(y, -1);
    conjugate = has_y && sdk::is_complex_dtype(dtype) && arguments.choice<bool>("conj");
    batch = batch_loop({&x, &y, &arguments.output()}, x.rank - 1);
  }
};

// out (m) = alpha a (m x n) x (n) + beta y. Only n may be 0.
struct GemvProblem {
  enum Operand { a_operand, x_operand, y_operand, out_operand };  // positions in `batch`

  int64_t m, n;
  MatrixLayout a;
  int64_t x_stride, y_stride, out_stride;  // without an input y, y repeats `out` and beta is 0
  sdk::Loop batch;
  int a_input, x_input, y_input, alpha_scalar, beta_scalar;  // positions in a launch

  explicit GemvProblem(const sdk::Arguments& arguments)
      : a(arguments.input("a"), arguments.choice<Transpose>("trans")),
        a_input(arguments.input_index("a")),
        x_input(arguments.input_index("x")),
        y_input(arguments.input_index("y")),
        alpha_scalar(arguments.scalar_index("alpha")),
        beta_scalar(arguments.scalar_index("beta")) {
    const sdk::Layout &x = arguments.input("x"), &out = arguments.output();
    const sdk::Layout& y = arguments.has_input("y") ? arguments.input("y") : out;
    m = sdk::extent(out, -1);
    n = sdk::extent(x, -1);
    x_stride = sdk::stride(x, -1);
    y_stride = sdk::stride(y, -1);
    out_stride = sdk::stride(out, -1);
    batch = batch_loop({&arguments.input("a"), &x, &y, &out}, out.rank - 1);
  }
};

enum class Update { ger, syr, syr2 };

// out (m x n) = a + alpha x y', where ' transposes, and also conjugates if `conjugate` is set. In
// syr, y repeats x, and syr2 adds alpha' y x'. Those two update one triangle and copy the rest of
// a, and with `conjugate` they make the diagonal real. With alpha = 0, out is a.
struct UpdateProblem {
  enum Operand { x_operand, y_operand, a_operand, out_operand };  // positions in `batch`

  Update kind;
  int x_input, y_input, a_input, alpha_scalar;  // positions in a launch
  int64_t m, n;
  int64_t x_stride, y_stride;
  bool has_a;  // if not, a counts as 0 and its layout repeats `out`
  MatrixLayout a, out;
  bool conjugate;                       // never set for a real dtype
  Triangle triangle = Triangle::lower;  // means nothing for ger
  sdk::Loop batch;

  UpdateProblem(const sdk::Arguments& arguments, Update update)
      : kind(update),
        x_input(arguments.input_index("x")),
        y_input(arguments.input_index(update == Update::syr ? "x" : "y")),
        a_input(arguments.input_index("a")),
        alpha_scalar(arguments.scalar_index("alpha")),
        has_a(arguments.has_input(a_input)),
        out(arguments.output()) {
    const sdk::Layout &x = arguments.input(x_input), &y = arguments.input(y_input);
    const sdk::Layout& addend = has_a ? arguments.input(a_input) : arguments.output();
    m = sdk::extent(x, -1);
    n = sdk::extent(y, -1);
    x_stride = sdk::stride(x, -1);
    y_stride = sdk::stride(y, -1);
    a = MatrixLayout(addend);
    conjugate = sdk::is_complex_dtype(x.dtype) && arguments.choice<bool>("conj");
    if (kind != Update::ger) triangle = arguments.choice<Triangle>("uplo");
    batch = batch_loop({&x, &y, &addend, &arguments.output()}, x.rank - 1);
  }

  // Call this at each launch, as a schema cannot say that alpha must be real only with `conj`.
  void check_alpha(const oprack_scalar& alpha) const {
    if (kind != Update::syr || !conjugate || alpha.imag == 0) return;
    sdk::invalid_argument("alpha must be real with conj, so that the result is Hermitian, but its ",
                          "imaginary part is ", alpha.imag);
  }
};

// A request for trmv, trmm or trsm, with the m x m triangle a always on the left: out (m x n) =
// alpha a b, or a out = alpha b. `a` and `triangle` include op(), and side=R transposes all three
// layouts.
struct TriangularProblem {
  enum Operand { a_operand, b_operand, out_operand };  // positions in `batch`

  bool has_alpha;  // false for trmv, whose alpha and n are 1
  int64_t m, n = 1;
  MatrixLayout a, b, out;
  Triangle triangle;  // the triangle of `a` after op() and side
  Diagonal diagonal;
  sdk::Loop batch;
  int a_input, b_input, alpha_scalar;  // positions in a launch

  explicit TriangularProblem(const sdk::Arguments& arguments)
      : has_alpha(arguments.op_name() != "trmv"),
        a_input(arguments.input_index("a")),
        b_input(arguments.input_index(has_alpha ? "b" : "x")),
        alpha_scalar(has_alpha ? arguments.scalar_index("alpha") : -1) {
    const sdk::Layout &matrices = arguments.input(a_input), &result = arguments.output();
    const sdk::Layout& factors = arguments.input(b_input);
    const auto op = arguments.choice<Transpose>("trans");
    const bool is_right = has_alpha && arguments.choice<Side>("side") == Side::right;
    m = sdk::extent(matrices, -1);
    if (has_alpha) n = sdk::extent(result, is_right ? -2 : -1);
    a = MatrixLayout(matrices, op);
    b = has_alpha ? MatrixLayout(factors) : column_layout(factors);
    out = has_alpha ? MatrixLayout(result) : column_layout(result);
    if (is_right) {
      for (MatrixLayout* layout : {&a, &b, &out}) *layout = layout->transposed();
    }
    const auto stored = arguments.choice<Triangle>("uplo");
    const bool is_turned = (op != Transpose::none) != is_right;
    triangle = (stored == Triangle::lower) != is_turned ? Triangle::lower : Triangle::upper;
    diagonal = arguments.choice<Diagonal>("diag");
    batch = batch_loop({&matrices, &factors, &result}, matrices.rank - 2);
  }
};

// a (n x n) out (n x r) = b. n or r is 0 only for solve_ex, which must then still write `info`.
struct SolveProblem {
  enum Operand { a_operand, b_operand, out_operand, info_operand };  // positions in `batch`

  int64_t n, r;
  bool has_info;  // if not, a singular matrix is a data error with its index in `batch`
  MatrixLayout a, b, out;
  int a_input, b_input, info_output;  // positions in a launch, as in InverseProblem
  sdk::Loop batch;

  explicit SolveProblem(const sdk::Arguments& arguments)
      : n(sdk::extent(arguments.output(), -2)),
        r(sdk::extent(arguments.output(), -1)),
        has_info(arguments.has_output("info")),
        a(arguments.input("a")),
        b(arguments.input("b")),
        out(arguments.output()),
        a_input(arguments.input_index("a")),
        b_input(arguments.input_index("b")),
        info_output(has_info ? arguments.output_index("info") : 0),
        batch(batch_loop({&arguments.input("a"), &arguments.input("b"), &arguments.output(),
                          &arguments.output(info_output)},
                         arguments.output().rank - 2)) {}
};

// a = out out^H, read from the lower triangle. uplo=U reduces to that by transposing both layouts.
// n is 0 only for cholesky_ex.
struct CholeskyProblem : InverseProblem {
  explicit CholeskyProblem(const sdk::Arguments& arguments) : InverseProblem(arguments) {
    if (arguments.choice<Triangle>("uplo") == Triangle::lower) return;
    a = a.transposed();
    out = out.transposed();
  }
};

}  // namespace oprack::blas
