// trmv, trmm and trsm on the NPU, for a whole block of the batch at a time.
//
// All three go column by column, with one rank-1 update for each. Substitution in single precision
// first halves a large triangle recursively, so that most of its work is matrix products.
#include <optional>

#include "npu/gemm/planes.hpp"
#include "npu/triangular/substitution.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas {
namespace {

// The rows of `x` that column k of a triangle reaches, apart from row k itself.
Array off_diagonal_rows(const Array& x, Triangle triangle, int64_t k) {
  return triangle == Triangle::lower ? rows(x, k + 1) : rows(x, 0, k);
}

// Adds or subtracts the product of row k of `x` and the off-diagonal part of column k of `a`.
void apply_column(Queue& queue, const Array& x, const Array& a, Triangle triangle, int64_t k,
                  bool subtracts) {
  const Array rest = off_diagonal_rows(x, triangle, k);
  if (rest.count() == 0) return;
  const Queue::Scope scope(queue);
  const Array column = columns(off_diagonal_rows(a, triangle, k), k, 1);
  add(queue, rest, rest, product_of(queue, column, rows(x, k, 1)), subtracts);
}

class Substitution {
 public:
  Substitution(Queue& queue, const Array& x, const Array& a, Triangle triangle, Diagonal diagonal)
      : queue_(queue), x_(x), a_(a), triangle_(triangle) {
    if (diagonal == Diagonal::stored) divisors_.emplace(queue, diagonal_of(a));
  }

  // Solves with the diagonal block that has `count` rows and starts at row `first`.
  void solve(int64_t first, int64_t count) const {
    constexpr int64_t most_unblocked_rows = 16;
    const bool is_lower = triangle_ == Triangle::lower;
    if (count <= most_unblocked_rows || real_dtype(x_.dtype) != OPRACK_F32) {
      const Array x = rows(x_, first, count);
      const Array a = columns(rows(a_, first, count), first, count);
      for (int64_t step = 0; step < count; ++step) {
        const int64_t k = is_lower ? step : count - 1 - step;
        if (divisors_) divisors_->at(first + k).divide(queue_, rows(x, k, 1), rows(x, k, 1));
        apply_column(queue_, x, a, triangle_, k, true);
      }
      return;
    }
    const int64_t solved_count = count / 2;
    const int64_t rest_count = count - solved_count;
    const int64_t solved = is_lower ? first : first + rest_count;
    const int64_t rest = is_lower ? first + solved_count : first;
    solve(solved, solved_count);
    subtract_product(rows(x_, rest, rest_count),
                     columns(rows(a_, rest, rest_count), solved, solved_count),
                     rows(x_, solved, solved_count));
    solve(rest, rest_count);
  }

 private:
  // c -= a b on the cube units, which need the batch as the first axis.
  void subtract_product(const Array& c, const Array& a, const Array& b) const {
    const Queue::Scope scope(queue_);
    const Array product = queue_.temporary(leading(c, 1));
    multiply_by_planes(queue_, product, {leading(a, 1)}, {leading(b, 1)});
    subtract(queue_, c, c, leading(product, 2));
  }

  Queue& queue_;
  Array x_;
  Array a_;
  Triangle triangle_;
  std::optional<Divisor> divisors_;
};

// Overwrites the packed array `x` with a x.
void multiply_by_triangle(Queue& queue, const Array& x, const Array& a, Triangle triangle,
                          Diagonal diagonal) {
  const int64_t m = x.shape[0];
  for (int64_t step = 0; step < m; ++step) {
    const int64_t k = triangle == Triangle::lower ? m - 1 - step : step;
    apply_column(queue, x, a, triangle, k, false);
    if (diagonal == Diagonal::stored) multiply(queue, rows(x, k, 1), rows(x, k, 1), element(a, k));
  }
}

template <void (*apply)(Queue&, const Array& x, const Array& a, Triangle, Diagonal)>
class Triangular : public Kernel {
 public:
  explicit Triangular(const Request& request)
      : Kernel(request,
               [problem = TriangularProblem(request)](Queue& queue, const Operands& operands) {
                 run(queue, operands, problem);
               }) {}

 private:
  // Views an operand as m x n matrices with the problem's strides, which include any transposition.
  static Array view_of(Array x, const MatrixLayout& layout, int rank, int64_t m, int64_t n) {
    x.rank = rank;
    x.shape[rank - 2] = m;
    x.shape[rank - 1] = n;
    x.strides[rank - 2] = layout.row_stride;
    x.strides[rank - 1] = layout.column_stride;
    return x;
  }

  static void run(Queue& queue, const Operands& operands, const TriangularProblem& problem) {
    const oprack_scalar alpha = problem.has_alpha ? queue.scalar(problem.alpha_scalar) : whole(1);
    if (equals(alpha, 0)) return clear(queue, operands.outputs[0]);
    const int rank = operands.input(problem.a_input).rank;
    const int64_t m = problem.m;
    const int64_t n = problem.n;
    const Arrays all{view_of(operands.input(problem.a_input), problem.a, rank, m, m),
                     view_of(operands.input(problem.b_input), problem.b, rank, m, n),
                     view_of(operands.outputs[0], problem.out, rank, m, n)};
    for_each_block(queue, all, blocking_for(m * std::max(m, n)), [&](const Arrays& block, int64_t) {
      const Array a = load_matrices(queue, block[TriangularProblem::a_operand]);
      const Array x = load_matrices(queue, block[TriangularProblem::b_operand]);
      if (problem.a.conjugate) conjugate(queue, a, a);
      if (!equals(alpha, 1)) scale(queue, x, x, alpha);
      apply(queue, x, a, problem.triangle, problem.diagonal);
      store_matrices(queue, block[TriangularProblem::out_operand], x);
    });
  }
};

OPRACK_KERNEL(Triangular<multiply_by_triangle>, .op = "blas.trmv", .in_place = "x", .flags = 0);
OPRACK_KERNEL(Triangular<multiply_by_triangle>, .op = "blas.trmm", .in_place = "b", .flags = 0);
OPRACK_KERNEL(Triangular<substitute>, .op = "blas.trsm", .in_place = "b", .flags = 0);

}  // namespace

void substitute(Queue& queue, const Array& x, const Array& a, Triangle triangle,
                Diagonal diagonal) {
  const Queue::Scope scope(queue);
  Substitution(queue, x, a, triangle, diagonal).solve(0, x.shape[0]);
}

}  // namespace oprack::blas
