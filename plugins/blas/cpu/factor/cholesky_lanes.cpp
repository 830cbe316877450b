// The Cholesky kernel for batches of small matrices, one in each SIMD lane. It is left-looking:
// each column takes the updates from all earlier columns, and is then scaled.
#include "cpu/common/lane_group.hpp"
#include "cpu/factor/pivots.hpp"

namespace oprack::blas {
namespace {

template <class T>
struct CholeskyMethod {
  static constexpr int64_t largest = 64;
  CholeskyProblem problem;

  explicit CholeskyMethod(const sdk::Request& request) : problem(request) {}
  int64_t longest_side() const { return problem.n; }
  int64_t elements() const { return problem.n * problem.n; }

  void compute(const sdk::Launch& launch, LaneGroup<T>& group) const {
    const auto& p = problem;
    const int64_t n = p.n;
    const LaneView<T> a = group.load({launch.input(p.a_input), p.a, p.a_operand, n, n});
    const LaneView<T> columns = a.transposed();
    Vec<T> info{};
    for (int64_t j = 0; j < n; ++j) {
      const Vec<T> given = a(j, j).part[0];
      combine(columns.from(j, j), n - j, a.from(j, 0), Signs<T>(-1, true), columns.from(0, j), j);
      const Vec<T> pivot = a(j, j).part[0], root = square_root(pivot), scale = 1 / root;
      const auto is_first_failure = (info == 0) & ~is_positive_pivot<T>(pivot, given);
      info = is_first_failure ? broadcast(static_cast<real_t<T>>(j + 1)) : info;
      a(j, j).set({{root}});
      for (int64_t i = j + 1; i < n; ++i) {
        OPRACK_UNROLL
        for (int part = 0; part < parts<T>; ++part) a(i, j).part[part] *= scale;
        a(j, i).set({});
      }
    }
    group.store(a, {launch.output(), p.out, p.out_operand, n, n});
    group.report(p, launch, info);
  }
};

template <class T>
using CholeskyInLanes = InLanes<T, CholeskyMethod<T>>;

}  // namespace

OPRACK_SOLVER_KERNEL(ForComputeType<CholeskyInLanes>, "blas.cholesky", .name = "lanes",
                     .priority = 1, .in_place = "a");

}  // namespace oprack::blas
