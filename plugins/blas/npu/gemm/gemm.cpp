// gemm on the NPU: f32 products on the cube units, with or without asdBlas for complex ones.
#include <optional>

#include "npu/common/asd_blas.hpp"
#include "ops/problem.hpp"

namespace oprack::blas {
namespace {

using namespace sdk;
using namespace sdk::ascend;

// The side of the part of the output that is made at once, which bounds the workspace.
constexpr int64_t tile_size = 2048;

// A batch of matrices after op(), but for its conjugation.
struct Factor {
  Array values;
  bool conjugated;
};

Array as_batch(const Array& x) {
  return reshaped(x, {element_count(x, 2), extent(x, -2), extent(x, -1)});
}

void multiply_planes(Queue& queue, const Array& out, const Array& a, const Array& b) {
  constexpr int8_t keep_f32_precision = 0;
  queue.call("BatchMatMul", as_batch(a), as_batch(b), as_batch(out), keep_f32_precision);
}

struct Planes {
  Array re;
  std::optional<Array> im;

  Planes(Queue& queue, const Factor& factor)
      : re(load(queue, real_part(factor.values), OPRACK_F32)) {
    if (!is_complex_dtype(factor.values.dtype)) return;
    im = load(queue, imaginary_part(factor.values), OPRACK_F32);
    if (factor.conjugated) im = queue.map("Neg", *im);
  }
};

// CANN has no complex product, so it is four real ones; a real factor leaves two or one.
void multiply_by_parts(Queue& queue, const Array& out, const Factor& left, const Factor& right) {
  const Planes a(queue, left);
  const Planes b(queue, right);
  if (!is_complex_dtype(out.dtype)) return multiply_planes(queue, out, a.re, b.re);
  const Array re = queue.temporary(OPRACK_F32, out);
  const Array im = queue.temporary(OPRACK_F32, out);
  multiply_planes(queue, re, a.re, b.re);
  if (!a.im && !b.im) return convert(queue, out, re);
  multiply_planes(queue, im, a.im.value_or(a.re), a.im ? b.re : *b.im);
  if (a.im && b.im) {
    const Array term = queue.temporary(re);
    multiply_planes(queue, term, *a.im, *b.im);
    subtract(queue, re, re, term);
    multiply_planes(queue, term, a.re, *b.im);
    add(queue, im, im, term);
  }
  queue.call("Complex", re, im, out);
}

Array load_conjugated(Queue& queue, const Factor& factor) {
  if (!factor.conjugated) return load(queue, factor.values, OPRACK_C64);
  const Array out = copy_of(queue, factor.values, OPRACK_C64);
  conjugate(queue, out, out);
  return out;
}

class GemmSteps {
 public:
  GemmSteps(const Request& request, bool use_asd_blas)
      : problem_(request),
        op_a_(request.choice<Transpose>("trans_a")),
        op_b_(request.choice<Transpose>("trans_b")),
        dtype_(compute_dtype(problem_.out.dtype)),
        has_c_(request.has_input("c")) {
    if (real_dtype(dtype_) != OPRACK_F32) {
      unsupported("CANN has no matrix product in double precision");
    }
    if (!use_asd_blas) return;
    if (!is_complex_dtype(problem_.a.dtype) || !is_complex_dtype(problem_.b.dtype) ||
        problem_.batch.count() != 1 || problem_.k > AsdBlas::max_product_size) {
      unsupported("asdBlas takes one complex product with k up to ", AsdBlas::max_product_size);
    }
    asd_blas_ = std::make_shared<AsdBlas>(cann_of(request));
  }

  void operator()(Queue& queue, const Operands& operands) const {
    const auto after = [](Transpose op, const Array& x) {
      return op == Transpose::none ? x : transposed(x);
    };
    const Arrays& inputs = operands.inputs;
    const Array& out = operands.outputs[0];
    const Arrays all{after(op_a_, inputs[gemm_a]), after(op_b_, inputs[gemm_b]),
                     has_c_ ? inputs[gemm_c] : out, out};
    const int64_t elements =
        std::max(problem_.m * problem_.n, (problem_.m + problem_.n) * problem_.k);
    const Blocking blocking{.core_axes = 2,
                            .max_count = std::max<int64_t>(block_elements / elements, 1),
                            .max_rank = 4,
                            .order = LoopOrder::row_major};
    for_each_block(queue, all, blocking,
                   [&](const Arrays& block, int64_t) { run_block(queue, block); });
  }

 private:
  void run_block(Queue& queue, const Arrays& block) const {
    for (int64_t row = 0; row < problem_.m; row += tile_size) {
      for (int64_t column = 0; column < problem_.n; column += tile_size) {
        const auto rows = [&](const Array& x) { return slice(x, -2, row, tile_size); };
        const auto columns = [&](const Array& x) { return slice(x, -1, column, tile_size); };
        const Queue::Scope scope(queue);
        run_tile(queue, {rows(block[GemmProblem::a_operand]), problem_.a.conjugate},
                 {columns(block[GemmProblem::b_operand]), problem_.b.conjugate},
                 rows(columns(block[GemmProblem::c_operand])),
                 rows(columns(block[GemmProblem::out_operand])));
      }
    }
  }

  void run_tile(Queue& queue, const Factor& a, const Factor& b, const Array& c,
                const Array& out) const {
    const oprack_scalar alpha = queue.scalar(gemm_alpha);
    const oprack_scalar beta = queue.scalar(gemm_beta);
    // Taken first, because `out` may be `c`.
    std::optional<Array> addend;
    if (has_c_ && !equals(beta, 0)) {
      addend = copy_of(queue, c, dtype_);
      if (!equals(beta, 1)) scale(queue, *addend, *addend, beta);
    }
    store(queue, out, dtype_, [&](const Array& sum) {
      const Queue::Scope scope(queue);
      if (equals(alpha, 0) || problem_.k == 0) {
        return addend ? copy(queue, sum, *addend) : queue.fill(sum, whole(0));
      }
      if (asd_blas_) {
        const Array left = load_conjugated(queue, a);
        asd_blas_->multiply(queue, sum, left, load_conjugated(queue, b));
      } else {
        multiply_by_parts(queue, sum, a, b);
      }
      if (!equals(alpha, 1)) scale(queue, sum, sum, alpha);
      if (addend) add(queue, sum, sum, *addend);
    });
  }

  GemmProblem problem_;
  Transpose op_a_;
  Transpose op_b_;
  oprack_dtype dtype_;
  bool has_c_;
  std::shared_ptr<AsdBlas> asd_blas_;
};

template <bool use_asd_blas>
struct Gemm : Kernel {
  explicit Gemm(const Request& request) : Kernel(request, GemmSteps(request, use_asd_blas)) {}
};

OPRACK_KERNEL(Gemm<true>, .op = "blas.gemm", .name = "asdblas", .priority = 1, .in_place = "c",
              .flags = 0);
OPRACK_KERNEL(Gemm<false>, .op = "blas.gemm", .name = "aclnn", .in_place = "c", .flags = 0);

}  // namespace
}  // namespace oprack::blas
