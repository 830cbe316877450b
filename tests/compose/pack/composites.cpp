// Composites that each exercise one rule of the core, and some that break one.
#include "oprack/sdk/composite.hpp"
#include "oprack/sdk/derivative.hpp"

using namespace oprack::sdk;
using namespace oprack::sdk::compose;

#define UNARY(name)                                                                    \
  OPRACK_OPERATOR(name, schema) { schema.input({"x", "", "float complex"}).output(); } \
  OPRACK_COMPOSITE(name, call)

// kernels.cpp has a CPU kernel for the first, which takes up to 4 elements and gives another value.
UNARY(tuned) { call.set_output(3 * call.input("x") + 1); }
UNARY(ping) { call.set_output(step("made.pong", {call.input("x")})); }
UNARY(pong) { call.set_output(step("made.ping", {call.input("x")})); }
UNARY(needy) { call.set_output(step("made.orphan", {call.input("x")})); }
UNARY(orphan) { call.set_output(step("absent.thing", {call.input("x")})); }
UNARY(forgetful) { call.input("x"); }
UNARY(mistyped) { call.set_output(call.input("x") > 0); }
UNARY(picky) {
  if (call.input("x").rank() != 1) unsupported("it takes only vectors");
  call.set_output(call.input("x"));
}

// The rule passes the gradient straight through, though the steps' own gradient is 0.
UNARY(rounded) { call.set_output(step("math.round", {call.input("x")})); }
OPRACK_DERIVATIVE(rounded, call) { call.set_gradient("x", call.gradient()); }

// Their kernels are in kernels.cpp. That of `pair` was written when both outputs were required.
OPRACK_OPERATOR(nesting, schema) { schema.input({"x", "", "f32"}).output(); }
OPRACK_OPERATOR(pair, schema) {
  schema.version(2)
      .input({"x", "", "f32"})
      .output({"a"})
      .output({.name = "b", .optional = true, .since_version = 2});
}

OPRACK_OPERATOR(square, schema) { schema.input({"a", "", "f32", "n,n"}).output({.axes = "n,n"}); }
OPRACK_COMPOSITE(square, call) { call.set_output(matmul(call.input("a"), call.input("a"))); }

OPRACK_OPERATOR(opaque, schema) { schema.input({"x", "", "f32 f64"}).output(); }

// Sums the rows by halves, through itself.
OPRACK_OPERATOR(tree_sum, schema) { schema.input({"x", "", "float", "n"}).output(); }
OPRACK_COMPOSITE(tree_sum, call) {
  const Array x = call.input("x");
  const int64_t half = x.extent(-1) / 2;
  if (half == 0) return call.set_output(squeeze(x, -1));
  call.set_output(step("made.tree_sum", {slice(x, -1, 0, half)}) +
                  step("made.tree_sum", {slice(x, -1, half, {})}));
}

OPRACK_OPERATOR(affine, schema) {
  schema.input({"x", "", "complex"})
      .attribute({.name = "gain", .kind = OPRACK_KIND_COMPLEX, .at_launch = true})
      .output();
}
OPRACK_COMPOSITE(affine, call) {
  call.set_output((2 * conj(call.scalar("gain")) - 1) * call.input("x"));
}

OPRACK_OPERATOR(twice_affine, schema) {
  schema.input({"x", "", "complex"})
      .attribute(
          {.name = "g", .kind = OPRACK_KIND_COMPLEX, .default_value = "1j", .at_launch = true})
      .output();
}
OPRACK_COMPOSITE(twice_affine, call) {
  call.set_output(step("made.affine", {call.input("x")}, {{"gain", conj(call.scalar("g")) + 3}}));
}

OPRACK_OPERATOR(both, schema) {
  schema.input({"a", "", "f32 f64", "n,n"})
      .output({.name = "inverse", .axes = "n,n", .optional = true})
      .output({.name = "diagonal", .axes = "n", .optional = true});
}
OPRACK_COMPOSITE(both, call) {
  call.set_output("inverse", step("blas.inverse", {call.input("a")}));
  call.set_output("diagonal", diagonal(call.input("a")));
}

OPRACK_OPERATOR(shaped, schema) {
  schema.input({"a", "", "f32", "m,n"})
      .input({.name = "b", .dtypes = "f32", .axes = "m*n+1", .optional = true})
      .attribute({"k", "", OPRACK_KIND_INTEGER, "0"})
      .attribute({"sizes", "", OPRACK_KIND_INTEGER_LIST, "2,3"})
      .output({.axes = "min(m,n), n/2+1, max(m - $k, n - $k), $sizes[-1] * (a[-1] - 1)"});
}
OPRACK_COMPOSITE(shaped, call) { call.set_output(constant(call.input("a"), 7)); }
