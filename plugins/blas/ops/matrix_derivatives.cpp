// The derivative rules of matrix products, inverses, solvers and Cholesky factors. The part of a
// triangular or Hermitian matrix that an operator does not read has a gradient of 0.
#include "ops/derivatives.hpp"

namespace oprack::blas {
namespace {

// A matrix whose `info` is not 0 holds arbitrary values, which become NaN. A product is linear
// in x, so forward mode gives NaN too.
Array nan_where_failed(const Array& x, const Array& info) {
  const Array nan = constant(x, {NAN, 0, 0}, sdk::real_dtype(x.dtype()));
  return x * select(column(column(info != 0)), nan, 1);
}

void inverse_gradient(const Derivative& call) {
  Array inverse = call.output();
  if (call.output_count() > 1) inverse = nan_where_failed(inverse, call.output("info"));
  const Array left = matmul(adjoint(inverse), call.gradient());
  call.set_gradient("a", matmul(left, adjoint(inverse), {{"alpha", -1}}));
}

void solve_gradient(const Derivative& call) {
  // Conjugating the right-hand sides costs less than conjugating a. The form with a status does not
  // wait for the device.
  const std::vector<Array> solved =
      step_outputs("blas.solve_ex", {matrix_transpose(call.input("a")), conj(call.gradient())});
  const Array info = call.output_count() > 1 ? maximum(solved[1], call.output("info")) : solved[1];
  const Array of_b = conj(nan_where_failed(solved[0], info));
  call.set_gradient("b", of_b);
  call.set_gradient(
      "a", product_gradient(call.input("a"), Transpose::none, of_b, adjoint(call.output()), -1));
}

// With a = L L^H, the gradient of the whole matrix is L^-H P L^-1, where P is the lower triangle of
// L^H g with its diagonal halved. Each element that is read stands for its mirror image too.
void cholesky_gradient(const Derivative& call) {
  // The transpose of an upper factor is the lower factor of the transpose.
  const bool is_lower = call.choice<Triangle>("uplo") == Triangle::lower;
  const Transpose to_lower = is_lower ? Transpose::none : Transpose::plain;
  const auto halved_triangle = [](const Array& x) {
    return triangle_of(with_diagonal(x, 0.5 * x), Triangle::lower);
  };
  const Array factor = transposed(call.output(), to_lower);
  const Array g = triangle_of(transposed(call.gradient(), to_lower), Triangle::lower);
  const Array p = halved_triangle(step("blas.trmm", {factor, g}, {{"trans", "C"}}));
  const Array left = step("blas.trsm", {factor, p}, {{"trans", "C"}});
  const Array whole = step("blas.trsm", {factor, left}, {{"side", "R"}});
  Array of_a = transposed(halved_triangle(whole + adjoint(whole)), to_lower);
  if (call.output_count() > 1) of_a = nan_where_failed(of_a, call.output("info"));
  call.set_gradient("a", of_a);
}

// Applies `op`, which is trmm or trsm, with op(a)^H in place of op(a).
Array with_adjoint(const Derivative& call, const char* op, const Array& b, Settings settings) {
  const auto trans = call.choice<Transpose>("trans");
  // The adjoint of a^T is the conjugate transpose of a view that holds the other triangle.
  const bool flips = trans == Transpose::plain;
  const bool is_lower = (call.choice<Triangle>("uplo") == Triangle::lower) != flips;
  settings.emplace_back("uplo", is_lower ? "L" : "U");
  settings.emplace_back("trans", trans == Transpose::conjugate ? "N" : "C");
  settings.push_back(call.forward({"diag"}).front());
  return step(op, {flips ? matrix_transpose(call.input("a")) : call.input("a"), b}, settings);
}

// Sets the gradient of a from that of op(a), which is `factor g x^H`, or `factor x^H g` if op(a)
// stands on the right.
void set_triangle_gradient(const Derivative& call, const Array& g, const Array& x,
                           LaunchNumber factor) {
  const bool is_left = !call.has_attribute("side") || call.choice<Side>("side") == Side::left;
  const Array whole = product_gradient(call.input("a"), call.choice<Transpose>("trans"),
                                       is_left ? g : adjoint(x), is_left ? adjoint(x) : g, factor);
  call.set_gradient("a", triangle_of(whole, call.choice<Triangle>("uplo"),
                                     call.choice<Diagonal>("diag") == Diagonal::unit));
}

}  // namespace

OPRACK_DERIVATIVE(gemm, call) {
  const auto trans_a = call.choice<Transpose>("trans_a");
  const auto trans_b = call.choice<Transpose>("trans_b");
  const Array a = call.input("a");
  const Array b = call.input("b");
  const Array g = call.gradient();
  const LaunchNumber factor = conj(call.scalar("alpha"));
  const Settings precision = call.forward({"precision"});
  call.set_gradient(
      "a", product_gradient(a, trans_a, g, adjoint(transposed(b, trans_b)), factor, precision));
  call.set_gradient(
      "b", product_gradient(b, trans_b, adjoint(transposed(a, trans_a)), g, factor, precision));
  call.set_gradient("c", conj(call.scalar("beta")) * g);
}

OPRACK_DERIVATIVE_AS(inverse, inverse_gradient);
OPRACK_DERIVATIVE_AS(inverse_ex, inverse_gradient);
OPRACK_DERIVATIVE_AS(solve, solve_gradient);
OPRACK_DERIVATIVE_AS(solve_ex, solve_gradient);
OPRACK_DERIVATIVE_AS(cholesky, cholesky_gradient);
OPRACK_DERIVATIVE_AS(cholesky_ex, cholesky_gradient);

OPRACK_DERIVATIVE(trmv, call) {
  const Array g = column(call.gradient());
  call.set_gradient("x", squeeze(with_adjoint(call, "blas.trmm", g, {}), -1));
  set_triangle_gradient(call, g, column(call.input("x")), 1);
}

OPRACK_DERIVATIVE(trmm, call) {
  const LaunchNumber factor = conj(call.scalar("alpha"));
  Settings settings = call.forward({"side"});
  settings.emplace_back("alpha", factor);
  call.set_gradient("b", with_adjoint(call, "blas.trmm", call.gradient(), settings));
  set_triangle_gradient(call, call.gradient(), call.input("b"), factor);
}

OPRACK_DERIVATIVE(trsm, call) {
  const Array solved = with_adjoint(call, "blas.trsm", call.gradient(), call.forward({"side"}));
  call.set_gradient("b", conj(call.scalar("alpha")) * solved);
  set_triangle_gradient(call, solved, call.output(), -1);
}

}  // namespace oprack::blas
