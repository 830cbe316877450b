// The triangular operators and the solvers, a column at a time for a whole block of the batch.
//
// aclnnLinalgCholesky takes neither f64 nor complex numbers and gives no status, so all of these
// are made of elementwise operators. Working arrays have the axes [row, column, batch].
#include "npu/common/searches.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas {
namespace {

constexpr int64_t to_the_end = INT64_MAX;

Array rows(const Array& x, int64_t first, int64_t count = to_the_end) {
  return slice(x, 0, first, count);
}
Array columns(const Array& x, int64_t first, int64_t count = to_the_end) {
  return slice(x, 1, first, count);
}
Array element(const Array& x, int64_t k) { return columns(rows(x, k, 1), k, 1); }

Array diagonal_of(Array x) {
  x.strides[0] += x.strides[1];
  return columns(x, 0, 1);
}

Array working_array(Queue& queue, oprack_dtype dtype, int64_t m, int64_t n, int64_t batch) {
  return reshaped(queue.temporary(dtype, m * n * batch), {m, n, batch});
}

// A working array, whose rows may have gaps, with the axes of a block of an operand.
Array seen_as(const Array& work, const Array& matrices) {
  Array view = reshaped(work, shape_of(leading(matrices, 2)));
  view.strides[0] = work.strides[0];
  return leading(view, view.rank - 2);
}

Array gather(Queue& queue, const Array& matrices) {
  const Array work = working_array(queue, matrices.dtype, extent(matrices, -2),
                                   extent(matrices, -1), element_count(matrices, 2));
  copy(queue, seen_as(work, matrices), matrices);
  return work;
}

void scatter(Queue& queue, const Array& matrices, const Array& work) {
  copy(queue, matrices, seen_as(work, matrices));
}

// `elements` is the size of one matrix of the largest working array.
Blocking blocking_for(int64_t elements) {
  return {.core_axes = 2,
          .max_count = std::max<int64_t>(block_elements / std::max<int64_t>(elements, 1), 1),
          .order = LoopOrder::row_major};
}

// Multiplies the packed `x` by a triangle in place, or divides it, reading nothing else of `a`.
void apply_triangle(Queue& queue, const Array& x, const Array& a, Triangle triangle,
                    Diagonal diagonal, bool divides) {
  const int64_t m = x.shape[0];
  const bool is_lower = triangle == Triangle::lower;
  const bool has_diagonal = diagonal == Diagonal::stored;
  for (int64_t step = 0; step < m; ++step) {
    const Queue::Scope scope(queue);
    const int64_t k = is_lower == divides ? step : m - 1 - step;
    const auto beyond = [&](const Array& y) { return is_lower ? rows(y, k + 1) : rows(y, 0, k); };
    const Array row = rows(x, k, 1);
    if (divides && has_diagonal) queue.call("Div", row, element(a, k), row);
    if (const Array rest = beyond(x); rest.count() > 0) {
      add(queue, rest, rest, product_of(queue, columns(beyond(a), k, 1), row), divides);
    }
    if (!divides && has_diagonal) multiply(queue, row, row, element(a, k));
  }
}

template <bool divides>
class Triangular : public Kernel {
 public:
  explicit Triangular(const Request& request)
      : Kernel(request,
               [problem = TriangularProblem(request)](Queue& queue, const Operands& operands) {
                 run(queue, operands, problem);
               }) {}

 private:
  // An operand as the problem sees it.
  static Array view_of(Array x, const MatrixLayout& layout, int rank, int64_t m, int64_t n) {
    x.rank = rank;
    x.shape[rank - 2] = m;
    x.shape[rank - 1] = n;
    x.strides[rank - 2] = layout.row_stride;
    x.strides[rank - 1] = layout.column_stride;
    return x;
  }

  static void run(Queue& queue, const Operands& operands, const TriangularProblem& problem) {
    const oprack_scalar alpha = problem.has_alpha ? queue.scalar(trmm_alpha) : whole(1);
    if (equals(alpha, 0)) return clear(queue, operands.outputs[0]);
    const int rank = operands.inputs[triangular_a].rank;
    const int64_t m = problem.m;
    const int64_t n = problem.n;
    const Arrays all{view_of(operands.inputs[triangular_a], problem.a, rank, m, m),
                     view_of(operands.inputs[triangular_b], problem.b, rank, m, n),
                     view_of(operands.outputs[0], problem.out, rank, m, n)};
    for_each_block(queue, all, blocking_for(m * std::max(m, n)), [&](const Arrays& block, int64_t) {
      const Array a = gather(queue, block[TriangularProblem::a_operand]);
      const Array x = gather(queue, block[TriangularProblem::b_operand]);
      if (problem.a.conjugate) conjugate(queue, a, a);
      if (!equals(alpha, 1)) scale(queue, x, x, alpha);
      apply_triangle(queue, x, a, problem.triangle, problem.diagonal, divides);
      scatter(queue, block[TriangularProblem::out_operand], x);
    });
  }
};

// Eliminates the first column of `rest` below its greatest element, whose row moves to the top.
// Each matrix has a pivot row of its own, so rows move by selection.
void eliminate_column(Queue& queue, const Array& rest) {
  const Queue::Scope scope(queue);
  const Array sizes = magnitudes(queue, columns(rest, 0, 1));
  const Array greatest = fold_in_place(queue, copy_of(queue, sizes, sizes.dtype), maximum);
  const Array chosen =
      fold_in_place(queue, positions_of(queue, peaks(queue, sizes, greatest)), minimum);
  const Array positions = reshaped(counting(queue, rest.shape[0]), {rest.shape[0], 1, 1});
  const Array stays = compare(queue, "NeTensor", positions, chosen);

  const Array picked = queue.temporary(rest);
  select(queue, picked, stays, queue.constant(rest.dtype, whole(0)), rest);
  const Array pivot_row = fold_in_place(queue, picked, sum);
  const Array others = rows(picked, 1);
  select(queue, others, rows(stays, 1), rows(rest, 1), rows(rest, 0, 1));
  const Array factors = queue.map("Div", columns(others, 0, 1), element(pivot_row, 0));
  subtract(queue, rows(rest, 1), others, product_of(queue, factors, pivot_row));
  copy(queue, rows(rest, 0, 1), pivot_row);
}

// These two write a block of results, and give a flag for each bad pivot.
Array solve_block(Queue& queue, const Array& out, const Arrays& inputs) {
  const int64_t n = extent(out, -2);
  const int64_t r = extent(out, -1);
  const Array work = working_array(queue, out.dtype, n, n + r, element_count(out, 2));
  copy(queue, seen_as(work, inputs[triangular_a]), inputs[triangular_a]);
  if (r > 0) copy(queue, seen_as(columns(work, n), out), inputs[triangular_b]);
  for (int64_t k = 0; k + 1 < n; ++k) eliminate_column(queue, columns(rows(work, k), k));
  if (r > 0) {
    const Array x = copy_of(queue, columns(work, n), out.dtype);
    apply_triangle(queue, x, work, Triangle::upper, Diagonal::stored, true);
    scatter(queue, out, x);
  }
  const Array sizes = magnitudes(queue, diagonal_of(work));
  return at_least(queue, queue.constant(sizes.dtype, whole(0)), sizes);
}

// The upper triangle is updated too, but nothing is read from it before it is cleared.
Array cholesky_block(Queue& queue, const Array& out, const Arrays& inputs) {
  const Array work = gather(queue, inputs[0]);
  const auto parts = [](const Array& x) {
    return is_complex_dtype(x.dtype) ? pairs(x) : with_axis(x, -1);
  };
  for (int64_t k = 0; k < work.shape[0]; ++k) {
    const Queue::Scope scope(queue);
    const Array rest = columns(rows(work, k), k);
    const Array root = queue.map("Sqrt", real_part(element(rest, 0)));
    queue.fill(parts(rows(rest, 0, 1)), whole(0));
    copy(queue, real_part(element(rest, 0)), root);
    if (rest.shape[0] == 1) break;
    const Array below = columns(rows(rest, 1), 0, 1);
    queue.call("Div", parts(below), parts(root), parts(below));
    const Array column = packed(queue, below);
    const Array row = reshaped(conjugated(queue, column), {1, column.shape[0], column.shape[2]});
    const Array trailing = columns(rows(rest, 1), 1);
    subtract(queue, trailing, trailing, product_of(queue, column, row));
  }
  scatter(queue, out, work);
  const Array roots = real_part(diagonal_of(work));
  return inverted(queue, exceeds(queue, roots, queue.constant(roots.dtype, whole(0))));
}

using Factorisation = Array (*)(Queue&, const Array& out, const Arrays& inputs);

// Reports each matrix's first bad pivot in `info` if there is one, and else as a data error.
void factorise(Queue& queue, const Operands& operands, Factorisation factorisation) {
  const Array& output = operands.outputs[inverse_out];
  const bool has_info = std::ssize(operands.outputs) > inverse_info;
  const int64_t n = extent(output, -2);
  if (n == 0) return clear(queue, operands.outputs[inverse_info]);
  Arrays all = operands.inputs;
  all.push_back(output);
  if (has_info) all.push_back(with_axis(with_axis(operands.outputs[inverse_info], -1), -1));
  const Blocking blocking = blocking_for(n * (n + extent(output, -1)));
  for_each_block(queue, all, blocking, [&](const Arrays& block, int64_t first) {
    const Array is_bad = factorisation(queue, block[operands.inputs.size()], block);
    const Array position = flat(fold_in_place(queue, positions_of(queue, is_bad, 1), minimum));
    const Array succeeded = inverted(queue, differs(queue, position, nowhere));
    if (!has_info) return report_first_failure(queue, succeeded, first);
    select(queue, position, succeeded, queue.constant(OPRACK_I64, whole(0)), position);
    convert(queue, block.back(), reshaped(position, shape_of(block.back())));
  });
}

void solve(Queue& queue, const Operands& operands) { factorise(queue, operands, solve_block); }

struct Cholesky : Kernel {
  explicit Cholesky(const Request& request)
      : Kernel(request,
               [triangle = request.choice<Triangle>("uplo")](Queue& queue, const Operands& given) {
                 Operands operands = given;
                 if (triangle == Triangle::upper) {
                   operands.inputs[0] = transposed(given.inputs[0]);
                   operands.outputs[inverse_out] = transposed(given.outputs[inverse_out]);
                 }
                 factorise(queue, operands, cholesky_block);
               }) {}
};

OPRACK_KERNEL(Triangular<false>, .op = "blas.trmv", .in_place = "x", .flags = 0);
OPRACK_KERNEL(Triangular<false>, .op = "blas.trmm", .in_place = "b", .flags = 0);
OPRACK_KERNEL(Triangular<true>, .op = "blas.trsm", .in_place = "b", .flags = 0);
OPRACK_KERNEL(StepsKernel<solve>, .op = "blas.solve", .in_place = "b", .flags = 0);
OPRACK_KERNEL(StepsKernel<solve>, .op = "blas.solve_ex", .in_place = "b", .flags = 0);
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky", .in_place = "a", .flags = 0);
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky_ex", .in_place = "a", .flags = 0);

}  // namespace
}  // namespace oprack::blas
