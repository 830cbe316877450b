// The schema of reduce.
#include "oprack/sdk/schema.hpp"
#include "ops/reduce.hpp"

namespace oprack::elementwise {
namespace {

std::string kept_axes(const sdk::Arguments& arguments, int /*output*/) {
  std::vector<std::string> extents;
  for (const int axis : SplitAxes(arguments).sources)
    extents.push_back(sdk::concat("x[", axis, "]"));
  return sdk::join(extents, ",");
}

void check_reduce(const sdk::Arguments& arguments, sdk::Outputs /*outputs*/) {
  const SplitAxes axes(arguments);
  const auto op = arguments.choice<ReduceOp>("op");
  if (op != ReduceOp::max && op != ReduceOp::min) return;
  const char* name = op == ReduceOp::max ? "max" : "min";
  const sdk::Layout& x = arguments.input(0);
  if (sdk::is_complex_dtype(x.dtype)) {
    sdk::fail(OPRACK_INVALID_DTYPE, "op=", name, " has no meaning for ", x.dtype,
              "; it takes real numbers");
  }
  if (sdk::element_count(axes.reduced) == 0) {
    sdk::invalid_argument("x is ", sdk::shape_text(x),
                          ", so a reduced axis is empty, but op=", name,
                          " needs at least one value");
  }
}

OPRACK_OPERATOR(reduce, schema) {
  schema.summary("The sum, product, greatest or least value over the axes that the output lacks")
      .details(
          "The result has x's dtype: integers wrap, and for bool, sum and max mean any, product "
          "and min all. f16, bf16 and c32 compute in f32 and round once. The error of a sum grows "
          "with the logarithm of its length. NaN propagates. An empty sum is 0, an empty product "
          "1, and an empty max or min an error. A label that x repeats walks its diagonal.")
      .input({"x", "the values", "any", nullptr})
      .attribute({.name = "modes",
                  .help = "axis labels, such as abc->ca; else every axis is reduced",
                  .kind = OPRACK_KIND_MODES,
                  .optional = true})
      .attribute({"op", "joins the values; max and min take no complex ones", OPRACK_KIND_ENUM,
                  "sum", "sum|add product|prod|mul max|maximum min|minimum"})
      .output({.help = "the result, with the axes that modes gives it", .axes = nullptr})
      .output_axes<kept_axes>()
      .infer<check_reduce>();
}

}  // namespace
}  // namespace oprack::elementwise
