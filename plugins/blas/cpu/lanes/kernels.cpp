// The kernels for batches of small matrices, in which each SIMD lane holds a matrix of its own.
#include <bit>

#include "cpu/lanes/group.hpp"

namespace oprack::blas {
namespace {

// Negates or conjugates elements, or both, or neither.
template <class T>
class Signs {
 public:
  Signs(real_t<T> sign, bool conjugates) : signs_{sign, conjugates ? -sign : sign} {}

  OPRACK_INLINE Split<T> operator()(const Split<T>& x) const {
    Split<T> result;
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] = x.part[i] * signs_[i];
    return result;
  }

 private:
  real_t<T> signs_[2];
};

template <class T>
OPRACK_INLINE void scale_row(const LaneView<T>& row, int64_t count, const Split<T>& factor) {
  for (int64_t j = 0; j < count; ++j) row(0, j).set(Split<T>{}.plus_product(factor, row(0, j)));
}

template <int width, class T>
OPRACK_INLINE void combine_columns(const LaneView<T>& target, const LaneView<T>& factors,
                                   Signs<T> signs, const LaneView<T>& sources, int64_t depth) {
  Split<T> sums[width];
  OPRACK_UNROLL
  for (int j = 0; j < width; ++j) sums[j].set(target(0, j));
  for (int64_t p = 0; p < depth; ++p) {
    const Split<T> factor = signs(factors(0, p));
    OPRACK_UNROLL
    for (int j = 0; j < width; ++j) sums[j].set(sums[j].plus_product(factor, sources(p, j)));
  }
  OPRACK_UNROLL
  for (int j = 0; j < width; ++j) target(0, j).set(sums[j]);
}

// target (1 x count) += signs(factors) (1 x depth) sources (depth x count).
template <class T>
OPRACK_INLINE void combine(const LaneView<T>& target, int64_t count, const LaneView<T>& factors,
                           Signs<T> signs, const LaneView<T>& sources, int64_t depth) {
  constexpr int many = 4;
  int64_t j = 0;
  for (; j + many <= count; j += many) {
    combine_columns<many>(target.from(0, j), factors, signs, sources.from(0, j), depth);
  }
  for (; j < count; ++j)
    combine_columns<1>(target.from(0, j), factors, signs, sources.from(0, j), depth);
}

template <class T>
OPRACK_INLINE void sweep_lanes(Sweep sweep, const TriangleView<Split<T>>& triangle, int64_t m,
                               LaneView<T> x, int64_t n) {
  LaneView<T> a = triangle.a;
  if (!triangle.is_lower && m > 0) {  // read backwards, it is a lower one
    a = {&a(m - 1, m - 1), -a.row_stride, -a.column_stride, a.conjugate};
    x = {&x(m - 1, 0), -x.row_stride, x.column_stride};
  }
  const bool solves = sweep == Sweep::solve;
  const Signs<T> signs(solves ? -1 : 1, a.conjugate);
  for (int64_t step = 0; step < m; ++step) {
    const int64_t i = solves ? step : m - 1 - step;
    if (!solves && !triangle.is_unit) scale_row(x.from(i, 0), n, signs(a(i, i)));
    combine(x.from(i, 0), n, a.from(i, 0), signs, x, i);
    if (!solves || triangle.is_unit) continue;
    const Divisor<T> negated(signs(a(i, i)));
    for (int64_t j = 0; j < n; ++j) x(i, j).set(negated.negated_quotient(x(i, j)));
  }
}

// The general kernels then factor or read that matrix once.
void decline_if_joinable(sdk::Loop batch, int64_t columns, MatrixLayout b, MatrixLayout out) {
  constexpr int64_t least = 16;
  if (join_columns(batch, columns, b, out) >= least) {
    sdk::unsupported("one matrix serves ", least, " or more right-hand sides");
  }
}

template <class T, Sweep sweep>
struct TriangularMethod {
  static constexpr int64_t largest = 48;
  TriangularProblem problem;

  explicit TriangularMethod(const sdk::Request& request) : problem(request) {
    decline_if_joinable(problem.batch, problem.n, problem.b, problem.out);
  }
  int64_t longest_side() const { return std::max(problem.m, problem.n); }
  int64_t elements() const { return problem.m * (problem.m + problem.n); }

  void compute(const sdk::Launch& launch, LaneGroup<T>& group) const {
    const auto& p = problem;
    const BatchOperand out{launch.output(), p.out, p.out_operand, p.m, p.n};
    const T alpha = p.has_alpha ? scalar_as<T>(launch.scalar(trmm_alpha)) : one<T>;
    if (is_zero(alpha)) {
      const LaneView<T> zeros = group.allocate(out);
      std::fill_n(zeros.data, p.m * p.n, Split<T>{});
      return group.store(zeros, out);
    }
    const auto a = group.load({launch.input(triangular_a), p.a, p.a_operand, p.m, p.m});
    const auto x = group.load({launch.input(triangular_b), p.b, p.b_operand, p.m, p.n});
    if (!is_one(alpha)) scale_row<T>({x.data, 0}, p.m * p.n, Split<T>::all(alpha));
    sweep_lanes(sweep, triangle_of(a, p), p.m, x, p.n);
    group.store(x, out);
  }
};

template <class T>
struct SolveMethod {
  using Real = real_t<T>;
  using V = Vec<T>;
  static constexpr int64_t largest = 48;
  SolveProblem problem;

  explicit SolveMethod(const sdk::Request& request) : problem(request) {
    decline_if_joinable(problem.batch, problem.r, problem.b, problem.out);
  }
  int64_t longest_side() const { return std::max(problem.n, problem.r); }
  int64_t elements() const { return problem.n * (problem.n + problem.r); }

  void compute(const sdk::Launch& launch, LaneGroup<T>& group) const {
    const auto& p = problem;
    const int64_t n = p.n, r = p.r;
    const auto a = group.load({launch.input(triangular_a), p.a, p.a_operand, n, n});
    const auto x = group.load({launch.input(triangular_b), p.b, p.b_operand, n, r});
    V info{};
    for (int64_t k = 0; k < n; ++k) {
      const LaneView<T> corner = a.from(k, k), rest = x.from(k, 0);
      pivot(corner, n - k, rest, r);
      const auto is_first_zero = (info == 0) & (corner(0, 0).magnitude() == 0);
      info = is_first_zero ? broadcast(static_cast<Real>(k + 1)) : info;
      const Divisor<T> divisor(corner(0, 0));
      for (int64_t i = 1; i < n - k; ++i) {
        const Split<T> multiplier = divisor.negated_quotient(corner(i, 0));
        add_first_row(corner.from(0, 1), i, n - k - 1, multiplier);
        add_first_row(rest, i, r, multiplier);
      }
    }
    sweep_lanes<T>(Sweep::solve, {a, false, false}, n, x, r);
    group.store(x, {launch.output(), p.out, p.out_operand, n, r});
    group.report(p, launch, info);
  }

  OPRACK_INLINE static void add_first_row(const LaneView<T>& x, int64_t row, int64_t count,
                                          const Split<T>& factor) {
#pragma GCC unroll 2
    for (int64_t j = 0; j < count; ++j) x(row, j).set(x(row, j).plus_product(factor, x(0, j)));
  }

  // Swaps the first rows of a (n x n) and x (n x r) with each lane's pivot row.
  OPRACK_INLINE static void pivot(const LaneView<T>& a, int64_t n, const LaneView<T>& x,
                                  int64_t r) {
    PivotSearch<T> search{V{}};
    V row{};
    for (int64_t i = 0; i < n; ++i, row += 1) search.offer(a(i, 0).magnitude(), row);
    uint64_t wanted = 0;
    for (int lane = 0; lane < lanes<Real>; ++lane)
      wanted |= uint64_t{1} << static_cast<int>(search.row[lane]);
    for (wanted &= ~uint64_t{1}; wanted != 0; wanted &= wanted - 1) {
      const int i = std::countr_zero(wanted);
      const auto is_chosen = search.row == static_cast<Real>(i);
      const auto exchange = [&](const LaneView<T>& matrices, int64_t count) {
        for (int64_t j = 0; j < count; ++j) {
          OPRACK_UNROLL
          for (int part = 0; part < parts<T>; ++part) {
            const V upper = matrices(0, j).part[part], lower = matrices(i, j).part[part];
            matrices(0, j).part[part] = is_chosen ? lower : upper;
            matrices(i, j).part[part] = is_chosen ? upper : lower;
          }
        }
      };
      exchange(a, n);
      exchange(x, r);
    }
  }
};

template <class V>
OPRACK_INLINE V square_root(V x) {
#if OPRACK_SIMD
  return reinterpret_cast<V>(hn::Sqrt(to_highway(x)).raw);
#else
  for (int i = 0; i < lanes<Lane<V>>; ++i) x[i] = std::sqrt(x[i]);
  return x;
#endif
}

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
    const LaneView<T> a = group.load({launch.input(0), p.a, p.a_operand, n, n});
    const LaneView<T> columns = a.transposed();
    Vec<T> info{};
    for (int64_t j = 0; j < n; ++j) {
      combine(columns.from(j, j), n - j, a.from(j, 0), Signs<T>(-1, true), columns.from(0, j), j);
      const Vec<T> pivot = a(j, j).part[0], root = square_root(pivot), scale = 1 / root;
      info = ((info == 0) & ~(pivot > 0)) ? broadcast(static_cast<real_t<T>>(j + 1)) : info;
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
struct GemvMethod {
  static constexpr int64_t largest = 12;  // beyond it, a row fills the lanes well enough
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
    const T alpha = scalar_as<T>(launch.scalar(gemv_alpha));
    const T beta = scalar_as<T>(launch.scalar(gemv_beta));
    const BatchOperand out{launch.output(), out_layout, p.out_operand, 1, p.m};
    const LaneView<T> sums = group.allocate(out);
    for (int64_t i = 0; i < p.m; ++i) sums(0, i).set({});
    if (!is_zero(alpha) && p.n > 0) {
      const auto a = group.load({launch.input(gemm_a), p.a, p.a_operand, p.m, p.n});
      const auto x = group.load({launch.input(gemm_b), x_layout, p.x_operand, 1, p.n});
      // conj(a) x is the conjugate of a conj(x).
      const Signs<T> turn(1, a.conjugate);
      combine(sums, p.m, x, turn, a.transposed(), p.n);
      for (int64_t i = 0; a.conjugate && i < p.m; ++i) sums(0, i).set(turn(sums(0, i)));
      if (!is_one(alpha)) scale_row(sums, p.m, Split<T>::all(alpha));
    }
    if (!is_zero(beta)) {
      const auto y = group.load({launch.input(gemm_c), y_layout, p.y_operand, 1, p.m});
      const auto factor = Split<T>::all(beta);
      for (int64_t i = 0; i < p.m; ++i) sums(0, i).set(sums(0, i).plus_product(factor, y(0, i)));
    }
    group.store(sums, out);
  }
};

template <class T>
using ProductsInLanes = InLanes<T, TriangularMethod<T, Sweep::multiply>>;
template <class T>
using SolutionsInLanes = InLanes<T, TriangularMethod<T, Sweep::solve>>;
template <class T>
using SolveInLanes = InLanes<T, SolveMethod<T>>;
template <class T>
using CholeskyInLanes = InLanes<T, CholeskyMethod<T>>;
template <class T>
using GemvInLanes = InLanes<T, GemvMethod<T>>;

}  // namespace

OPRACK_KERNEL(ForComputeType<ProductsInLanes>, .op = "blas.trmv", .name = "lanes", .priority = 1,
              .in_place = "x");
OPRACK_KERNEL(ForComputeType<ProductsInLanes>, .op = "blas.trmm", .name = "lanes", .priority = 1,
              .in_place = "b");
OPRACK_KERNEL(ForComputeType<SolutionsInLanes>, .op = "blas.trsm", .name = "lanes", .priority = 1,
              .in_place = "b");
OPRACK_SOLVER_KERNEL(ForComputeType<SolveInLanes>, "blas.solve", .name = "lanes", .priority = 1,
                     .in_place = "b");
OPRACK_SOLVER_KERNEL(ForComputeType<CholeskyInLanes>, "blas.cholesky", .name = "lanes",
                     .priority = 1, .in_place = "a");
OPRACK_KERNEL(ForComputeType<GemvInLanes>, .op = "blas.gemv", .name = "lanes", .priority = 1,
              .in_place = "y");

}  // namespace oprack::blas
