// The derivative rule of reduce.
#include "oprack/sdk/derivative.hpp"
#include "ops/reduce.hpp"

namespace oprack::elementwise {
namespace {

using namespace sdk::compose;

class Reduction {
 public:
  explicit Reduction(const Derivative& call)
      : call_(call), x_(call.input("x")), sources_(SplitAxes(call).sources) {}

  // Views an array of the result's shape so that it broadcasts against x.
  Array spread(const Array& result) const {
    Shape order(sources_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t axis) { return sources_[axis]; });
    Shape shape(x_.rank(), 1);
    for (const int axis : sources_) shape[axis] = x_.extent(axis);
    return reshape(transpose(result, order), shape);
  }

  // Reduces an array of x's shape over the same axes, and spreads the result.
  Array total(const Array& values, const char* op) const {
    Settings settings = call_.forward({"modes"});
    settings.emplace_back("op", op);
    return spread(step("elementwise.reduce", {values}, settings));
  }

  // Where x repeats a label, only its diagonal is read.
  Array on_diagonals(Array gradient) const {
    if (!call_.has_attribute("modes") || std::ssize(sources_) == x_.rank()) return gradient;
    const std::span<const int64_t> labels = call_.integers("modes").subspan(1, x_.rank());
    const auto positions = [&](int axis) {
      return arange(x_, x_.extent(axis), x_.rank() - 1 - axis);
    };
    for (int axis = 0; axis < x_.rank(); ++axis) {
      const auto first = static_cast<int>(std::ranges::find(labels, labels[axis]) - labels.begin());
      if (first != axis) gradient = select(positions(first) == positions(axis), gradient, 0);
    }
    return gradient;
  }

 private:
  const Derivative& call_;
  Array x_;
  std::vector<int> sources_;
};

// For each element, the product of the others. Zeros are set apart, so that nothing is divided by
// them. They stay factors, though of value 0, so that the second derivative is right too.
Array product_of_others(const Reduction& reduction, const Array& x) {
  const Array is_zero = x == 0;
  const Array nonzero = select(is_zero, 1, x);
  const Array count = reduction.total(cast(is_zero, OPRACK_I64), "sum");
  const Array only_other_zero = reduction.total(select(is_zero, x, 0), "sum") - x;
  const Array beside_zero = select(count == 1, 1, select(count == 2, only_other_zero, 0));
  const Array zeros =
      select(is_zero, beside_zero, reduction.total(select(is_zero, x, 1), "product"));
  return reduction.total(nonzero, "product") / nonzero * zeros;
}

}  // namespace

OPRACK_DERIVATIVE(reduce, call) {
  const Reduction reduction(call);
  const auto op = call.choice<ReduceOp>("op");
  const Array x = call.input("x");
  const oprack_dtype wide = sdk::compute_dtype(x.dtype());
  Array g = reduction.spread(call.gradient());
  if (op == ReduceOp::product) {
    g = cast(g, wide) * conj(product_of_others(reduction, cast(x, wide)));
  } else if (op != ReduceOp::sum) {
    // Equal extremes share the gradient.
    const Array is_extreme = (x == reduction.spread(call.output())) | (x != x);
    g = select(is_extreme, cast(g, wide) / reduction.total(cast(is_extreme, wide), "sum"), 0);
  }
  call.set_gradient("x", reduction.on_diagonals(g));
}

}  // namespace oprack::elementwise
