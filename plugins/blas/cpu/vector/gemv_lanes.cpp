// The gemv kernel for batches of small matrices, one in each SIMD lane.
#include "cpu/common/lane_group.hpp"

namespace oprack::blas {
namespace {

template <class T>
struct GemvMethod {
  static constexpr int64_t largest = 12;  // a longer row fills the lanes well enough
  GemvProblem problem;
  MatrixLayout x_layout, y_layout, out_layout;  // each vector is one row

  explicit GemvMethod(const sdk::Request& request) : problem(request) {
    x_layout.column_stride = problem.x_stride;
    y_layout.column_stride = problem.y_stride;
    out_layout.column_stride = problem.out_stride;
  }
  int64_t longest_side() const { return std::max(problem.m, problem.n); }
  int64_t elements() const { return problem.m * (problem.n + 2) + problem.n; }

  void compute(const sdk::Launch& launch, LaneGroup<T>& group) const {
    const auto& p = problem;
    const T alpha = scalar_as<T>(launch.scalar(p.alpha_scalar));
    const T beta = scalar_as<T>(launch.scalar(p.beta_scalar));
    const BatchOperand out{launch.output(), out_layout, p.out_operand, 1, p.m};
    const LaneView<T> sums = group.allocate(out);
    for (int64_t i = 0; i < p.m; ++i) sums(0, i).set({});
    if (!is_zero(alpha) && p.n > 0) {
      const auto a = group.load({launch.input(p.a_input), p.a, p.a_operand, p.m, p.n});
      const auto x = group.load({launch.input(p.x_input), x_layout, p.x_operand, 1, p.n});
      // conj(a) x is the conjugate of a conj(x).
      const Signs<T> turn(1, a.conjugate);
      combine(sums, p.m, x, turn, a.transposed(), p.n);
      for (int64_t i = 0; a.conjugate && i < p.m; ++i) sums(0, i).set(turn(sums(0, i)));
      if (!is_one(alpha)) scale_row(sums, p.m, Split<T>::all(alpha));
    }
    if (!is_zero(beta)) {
      const auto y = group.load({launch.input(p.y_input), y_layout, p.y_operand, 1, p.m});
      const auto factor = Split<T>::all(beta);
      for (int64_t i = 0; i < p.m; ++i) sums(0, i).set(sums(0, i).plus_product(factor, y(0, i)));
    }
    group.store(sums, out);
  }
};

template <class T>
using GemvInLanes = InLanes<T, GemvMethod<T>>;

}  // namespace

OPRACK_KERNEL(ForComputeType<GemvInLanes>, .op = "blas.gemv", .name = "lanes", .priority = 1,
              .in_place = "y");

}  // namespace oprack::blas
