// cholesky and cholesky_ex on the NPU: the right-looking algorithm, one column at a time.
//
// It is built from elementwise operators, because aclnnLinalgCholesky takes neither f64 nor complex
// matrices and gives no status.
#include "npu/factor/factorisation.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas {
namespace {

// The rank-1 updates also change the upper triangle, but each row of it is cleared before any use.
Array factor_block(Queue& queue, const Array& out, const Arrays& inputs) {
  const Array work = load_matrices(queue, inputs[0]);
  const Array thresholds = pivot_thresholds(queue, real_part(diagonal_of(work)));
  const Array pivots = queue.temporary(thresholds);
  for (int64_t k = 0; k < work.shape[0]; ++k) {
    const Queue::Scope scope(queue);
    const Array rest = columns(rows(work, k), k);
    copy(queue, rows(pivots, k, 1), real_part(element(rest, 0)));
    const Array root = queue.map("Sqrt", rows(pivots, k, 1));
    queue.fill(parts_of(rows(rest, 0, 1)), whole(0));
    copy(queue, real_part(element(rest, 0)), root);
    if (rest.shape[0] == 1) break;
    const Array below = columns(rows(rest, 1), 0, 1);
    queue.call("Div", parts_of(below), parts_of(root), parts_of(below));
    const Array column = packed(queue, below);
    const Array row = reshaped(conjugated(queue, column), {1, column.shape[0], column.shape[2]});
    const Array trailing = columns(rows(rest, 1), 1);
    subtract(queue, trailing, trailing, product_of(queue, column, row));
  }
  store_matrices(queue, out, work);
  const Array is_positive = exceeds(queue, pivots, queue.constant(pivots.dtype, whole(0)));
  return inverted(queue, both(queue, is_positive, at_least(queue, pivots, thresholds)));
}

struct Cholesky : Kernel {
  explicit Cholesky(const Request& request)
      : Kernel(request, [problem = CholeskyProblem(request),
                         is_upper = request.choice<Triangle>("uplo") == Triangle::upper](
                            Queue& queue, const Operands& operands) {
          const auto as_lower = [&](const Array& x) { return is_upper ? transposed(x) : x; };
          factorise(queue, as_lower(operands.outputs[0]),
                    problem.has_info ? &operands.outputs[problem.info_output] : nullptr,
                    {as_lower(operands.input(problem.a_input))}, factor_block);
        }) {}
};

OPRACK_KERNEL(Cholesky, .op = "blas.cholesky", .in_place = "a", .flags = 0);
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky_ex", .in_place = "a", .flags = 0);

}  // namespace
}  // namespace oprack::blas
