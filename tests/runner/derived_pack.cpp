// A pack of composites and derivative rules, some of them wrong, for `oprack check` to tell apart.
#include "oprack/sdk/composite.hpp"
#include "oprack/sdk/derivative.hpp"

using namespace oprack::sdk;
using namespace oprack::sdk::compose;

#define BINARY(name, dtypes, result)                                                      \
  OPRACK_OPERATOR(name, schema) {                                                         \
    schema.summary(#result).input({"x", "", dtypes}).input({"y", "", dtypes}).output();   \
    schema.attribute({"mood", "", OPRACK_KIND_ENUM, "calm", "calm glad sad bored rare"}); \
  }                                                                                       \
  OPRACK_COMPOSITE(name, call) {                                                          \
    const Array x = call.input("x");                                                      \
    const Array y = call.input("y");                                                      \
    call.set_output(result);                                                              \
  }

#define PRODUCT(name, dtypes, of_x, of_y)             \
  BINARY(name, dtypes, x* y)                          \
  OPRACK_DERIVATIVE(name, call) {                     \
    [[maybe_unused]] const Array x = call.input("x"); \
    const Array y = call.input("y");                  \
    const Array g = call.gradient();                  \
    call.set_gradient("x", of_x);                     \
    call.set_gradient("y", of_y);                     \
  }

PRODUCT(right, "f64 c128", g* conj(y), g* conj(x))
PRODUCT(wrong_factor, "f64", g* y, 1.001 * g * x)
PRODUCT(wrong_in_f32, "f32", g* y, 1.1 * g * x)
PRODUCT(no_conj, "f64 c128", g* y, g* conj(x))
PRODUCT(no_input, "f64", g* y, Array())
PRODUCT(not_linear, "f64", abs(g) * y, g* x)
PRODUCT(not_a_number, "f64", g* y, g* sqrt(x) * sqrt(x))
PRODUCT(wrong_choice, "f64", (call.choice<int>("mood") == 4 ? 2 : 1) * g * y, g* x)
PRODUCT(wrong_broadcast, "f64", (x.rank() < y.rank() ? 2 : 1) * g * y, g* x)
PRODUCT(wrong_when_large, "f64", select(abs(x) > 3, 2 * g, g) * y, g* x)

// These gradients are right, but hard to judge.
BINARY(kinks, "f32", abs(maximum(x, 0) - maximum(y, 0)) + maximum(x, x))
BINARY(poles, "f32 c64", 1 / (x - y) + sin(x) / cos(40 * y))
BINARY(edges, "f64", log(log(x + 1)) * sqrt(y))
BINARY(coarse, "f64", cast(cast(x, OPRACK_F16), x.dtype()) * y)

BINARY(ping, "f32", step("derived.pong", {x, y}))
BINARY(pong, "f32", step("derived.ping", {x, y}))
BINARY(needy, "f32", step("absent.add", {x, y}))

BINARY(misspelt, "f32", step("math.pows", {x * y}, {{"exponant", 2.0}}))
BINARY(mixes_items, "f32", x.rank() == 0 ? x * y : flip(x, 0) * y)

OPRACK_OPERATOR(squared, schema) {
  schema.summary("A matrix times itself, which need not be square by this schema")
      .input({"x", "", "f32", "m,n"})
      .output({.axes = "m,n"});
}

OPRACK_COMPOSITE(squared, call) { call.set_output(matmul(call.input("x"), call.input("x"))); }

OPRACK_OPERATOR(halves, schema) {
  schema.summary("The sum of a short vector's elements, and the square of a longer one")
      .input({"x", "", "f64", "n"})
      .input({"y", "", "f64", "max(n,2)+$extra"})
      .attribute({"extra", "", OPRACK_KIND_INTEGER})
      .output({.name = "total", .optional = true})
      .output({.name = "squares", .axes = "y[-1]", .optional = true});
}

OPRACK_COMPOSITE(halves, call) {
  call.set_output("total", sum(call.input("x"), {-1}));
  call.set_output("squares", call.input("y") * call.input("y"));
}
