// Operators whose extents are hard on symbolic shapes and on torch.vmap.
#include "oprack/sdk/composite.hpp"

using namespace oprack::sdk;
using namespace oprack::sdk::compose;

// Repeats each element x[0] times, where x[0] is the first extent of the whole input.
OPRACK_OPERATOR(front, schema) { schema.input({"x", "", "f32", ""}).output({.axes = "x[0]"}); }
OPRACK_COMPOSITE(front, call) { call.set_output(expand_dims(call.input("x"), -1)); }

// Fills a row of 2n - 1 elements with the row's first. Only the callback knows that length.
void infer_spread(const Arguments& arguments, Outputs outputs) {
  Layout& output = *outputs[0];
  output.shape[output.rank - 1] = 2 * extent(arguments.input("x"), -1) - 1;
}
OPRACK_OPERATOR(spread, schema) {
  schema.input({"x", "", "f32", "n"}).output({.axes = "*"}).infer<infer_spread>();
}
OPRACK_COMPOSITE(spread, call) { call.set_output(slice(call.input("x"), -1, 0, 1)); }
