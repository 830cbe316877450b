// The derivative rules of the operators on vectors, and of gemv and the rank updates.
#include "ops/derivatives.hpp"

namespace oprack::blas {
namespace {

// The gradient of |x|, for real x, is 0 at 0.
Array with_sign_of(const Array& x, const Array& g) {
  return select(x > 0, g, select(x < 0, -g, 0));
}

// The gradients of x and y in `alpha x y^T`, or in `alpha x y^H` if the call has conj.
std::pair<Array, Array> outer_gradients(const Derivative& call, const Array& g, const Array& x,
                                        const Array& y, const LaunchNumber& alpha) {
  const auto times = [](const Array& matrix, const Array& vector, const LaunchNumber& factor) {
    return squeeze(matmul(matrix, column(vector), {{"alpha", factor}}), -1);
  };
  if (call.choice<bool>("conj")) return {times(g, y, conj(alpha)), times(adjoint(g), x, alpha)};
  return {times(g, conj(y), conj(alpha)), times(matrix_transpose(g), conj(x), conj(alpha))};
}

// Sets the gradient of a, and returns that of the update, which fills only one triangle.
Array symmetric_update_gradient(const Derivative& call) {
  Array g = call.gradient();
  if (call.choice<bool>("conj") && g.is_complex()) {
    // The diagonal becomes real, unless alpha is 0 and a is merely copied.
    const Array copies = full(g, call.scalar("alpha"), g.dtype(), g.shape()) == 0;
    g = with_diagonal(g, select(copies, g, cast(real(g), g.dtype())));
  }
  call.set_gradient("a", g);
  return triangle_of(g, call.choice<Triangle>("uplo"));
}

}  // namespace

OPRACK_DERIVATIVE(asum, call) {
  const Array x = call.input("x");
  const Array g = column(call.gradient());
  call.set_gradient("x", x.is_complex()
                             ? from_parts(with_sign_of(real(x), g), with_sign_of(imag(x), g))
                             : with_sign_of(x, g));
}

// The gradient of a zero vector is 0.
OPRACK_DERIVATIVE(nrm2, call) {
  const Array norm = select(call.output() == 0, 1, call.output());
  call.set_gradient("x", column(call.gradient()) * (call.input("x") / column(norm)));
}

OPRACK_DERIVATIVE(dot, call) {
  const Array x = call.input("x");
  const Array y = call.input("y");
  const Array g = column(call.gradient());
  const bool conjugates = call.choice<bool>("conj");
  call.set_gradient("x", conjugates ? conj(g) * y : g * conj(y));
  call.set_gradient("y", g * (conjugates ? x : conj(x)));
}

OPRACK_DERIVATIVE(scal, call) {
  call.set_gradient("x", conj(call.scalar("alpha")) * call.gradient());
}

OPRACK_DERIVATIVE(axpy, call) {
  call.set_gradient("x", conj(call.scalar("alpha")) * call.gradient());
  call.set_gradient("y", call.gradient());
}

OPRACK_DERIVATIVE(copy, call) { call.set_gradient("x", call.gradient()); }

OPRACK_DERIVATIVE(swap, call) {
  call.set_gradient("x", call.gradient("new_y"));
  call.set_gradient("y", call.gradient("new_x"));
}

OPRACK_DERIVATIVE(rot, call) {
  const std::vector<Array> rotated =
      step_outputs("blas.rot", {call.gradient("new_x"), call.gradient("new_y")},
                   {{"c", call.scalar("c")}, {"s", -call.scalar("s")}});
  call.set_gradient("x", rotated[0]);
  call.set_gradient("y", rotated[1]);
}

OPRACK_DERIVATIVE(gemv, call) {
  const auto trans = call.choice<Transpose>("trans");
  const Array a = call.input("a");
  const Array g = column(call.gradient());
  const LaunchNumber factor = conj(call.scalar("alpha"));
  call.set_gradient("a", product_gradient(a, trans, g, adjoint(column(call.input("x"))), factor));
  call.set_gradient("x",
                    squeeze(matmul(adjoint(transposed(a, trans)), g, {{"alpha", factor}}), -1));
  call.set_gradient("y", conj(call.scalar("beta")) * call.gradient());
}

OPRACK_DERIVATIVE(ger, call) {
  const auto [of_x, of_y] = outer_gradients(call, call.gradient(), call.input("x"), call.input("y"),
                                            call.scalar("alpha"));
  call.set_gradient("x", of_x);
  call.set_gradient("y", of_y);
  call.set_gradient("a", call.gradient());
}

OPRACK_DERIVATIVE(syr, call) {
  const Array x = call.input("x");
  const auto [as_left, as_right] =
      outer_gradients(call, symmetric_update_gradient(call), x, x, call.scalar("alpha"));
  call.set_gradient("x", as_left + as_right);
}

OPRACK_DERIVATIVE(syr2, call) {
  const Array x = call.input("x");
  const Array y = call.input("y");
  const Array g = symmetric_update_gradient(call);
  const LaunchNumber alpha = call.scalar("alpha");
  const auto [x_as_left, y_as_right] = outer_gradients(call, g, x, y, alpha);
  const auto [y_as_left, x_as_right] =
      outer_gradients(call, g, y, x, call.choice<bool>("conj") ? conj(alpha) : alpha);
  call.set_gradient("x", x_as_left + x_as_right);
  call.set_gradient("y", y_as_left + y_as_right);
}

}  // namespace oprack::blas
