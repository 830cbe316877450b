// inverse on the NPU: the vendor's pivoting routines, and a check that they do not make.
#include "npu/common/asd_blas.hpp"
#include "npu/common/searches.hpp"
#include "ops/problem.hpp"

namespace oprack::blas {
namespace {

// Neither routine says what it makes of a singular matrix: infinities, or the inverse of a part of
// it. Either way the trace of a x, which is n for an inverse, is NaN or at least 1 too small. The
// trace costs no matrix product, and scaling the rows or columns of `a` leaves it alone.
Array has_inverse(Queue& queue, const Array& a, const Array& x) {
  const int64_t batch = a.shape[0];
  const int64_t n = a.shape[1];
  const oprack_dtype real = real_dtype(a.dtype);
  const Array terms = queue.temporary(a);
  copy(queue, terms, transposed(x));
  multiply(queue, terms, terms, a);
  const Array gap = queue.temporary(real, batch);
  queue.call("ReduceSum", real_part(reshaped(terms, {batch, n * n})), Integers{1}, false, real,
             gap);
  subtract(queue, gap, gap, queue.constant(real, whole(n)));
  const Array limit = queue.constant(real, number(0.5));
  return at_least(queue, limit, queue.map("Abs", gap));
}

void invert_block(Queue& queue, const Array& out, const Array& in, int64_t first,
                  AsdBlas* asd_blas) {
  const int64_t n = extent(in, -1);
  const Array a = reshaped(load(queue, in, compute_dtype(in.dtype)), {element_count(in, 2), n, n});
  const Array x = queue.temporary(a);
  if (asd_blas) {
    asd_blas->invert(queue, x, a);
  } else {
    queue.call("Inverse", a, x);
  }
  report_first_failure(queue, has_inverse(queue, a, x), first);
  convert(queue, out, reshaped(x, shape_of(out)));
}

Kernel::Steps inverse_steps(const Request& request, bool use_asd_blas) {
  const InverseProblem problem(request);
  const int64_t n = problem.n;
  Blocking blocking{.core_axes = 2,
                    .max_count = std::max<int64_t>(2 * block_elements / (n * n), 1),
                    .order = LoopOrder::row_major};
  std::shared_ptr<AsdBlas> asd_blas;
  if (use_asd_blas) {
    if (compute_dtype(problem.a.dtype) != OPRACK_C64 || n < AsdBlas::least_pivoted_size ||
        n > AsdBlas::max_inverse_size) {
      unsupported("asdBlas pivots only c64 matrices with n from ", AsdBlas::least_pivoted_size,
                  " to ", AsdBlas::max_inverse_size);
    }
    asd_blas = std::make_shared<AsdBlas>(cann_of(request));
    blocking.max_count = std::min(blocking.max_count, AsdBlas::max_inverse_batch);
  }
  return [blocking, asd_blas](Queue& queue, const Operands& operands) {
    for_each_block(queue, {operands.outputs[inverse_out], operands.inputs[0]}, blocking,
                   [&](const Arrays& block, int64_t first) {
                     invert_block(queue, block[0], block[1], first, asd_blas.get());
                   });
  };
}

template <bool use_asd_blas>
struct Inverse : Kernel {
  explicit Inverse(const Request& request)
      : Kernel(request, inverse_steps(request, use_asd_blas)) {}
};

OPRACK_KERNEL(Inverse<true>, .op = "blas.inverse", .name = "asdblas", .priority = 1,
              .in_place = "a", .flags = 0);
OPRACK_KERNEL(Inverse<false>, .op = "blas.inverse", .name = "aclnn", .in_place = "a", .flags = 0);

}  // namespace
}  // namespace oprack::blas
