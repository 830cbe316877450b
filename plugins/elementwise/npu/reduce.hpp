// The NPU's kernel for `reduce`.
#pragma once

#include "npu/unary.hpp"
#include "ops/reduce.hpp"

namespace oprack::elementwise::npu {

class Reduce : public Kernel {
 public:
  explicit Reduce(const Request& request) : Kernel(request, steps_for(request)) {}

 private:
  static Steps steps_for(const Request& request) {
    const SplitAxes axes(request);
    Layout view = axes.kept;
    std::copy_n(axes.reduced.shape, axes.reduced.rank, view.shape + view.rank);
    std::copy_n(axes.reduced.strides, axes.reduced.rank, view.strides + view.rank);
    view.rank += axes.reduced.rank;

    const auto op = request.choice<ReduceOp>("op");
    constexpr Join joins[] = {sum, multiply, maximum, minimum};  // in the order of ReduceOp
    const Join join = joins[static_cast<int>(op)];
    const int64_t if_empty = op == ReduceOp::product ? 1 : 0;
    return [view, join, if_empty](Queue& queue, const Operands& operands) {
      const auto values = [](const Arrays& pieces, int64_t) { return pieces[0]; };
      for_each_groups(queue, operands.outputs[0], {{view, operands.inputs[0].address}},
                      [&](const Array& out, const Groups& groups) {
                        groups.fold(queue, out, join, values, if_empty);
                      });
    };
  }
};

}  // namespace oprack::elementwise::npu
