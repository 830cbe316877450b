// gemm on the NPU, one tile of the output at a time. The kernel `aclnn` makes each product from
// real f32 products, and the kernel `asdblas` passes a single complex product to Huawei's library.
#include <optional>

#include "npu/gemm/asd_blas.hpp"
#include "npu/gemm/planes.hpp"
#include "ops/problem.hpp"

namespace oprack::blas {
namespace {

using namespace sdk;
using namespace sdk::ascend;

// The side of an output tile, which bounds the workspace.
constexpr int64_t tile_size = 2048;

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
        problem_.batch.count() != 1 || problem_.k > AsdBlas::max_size) {
      unsupported("asdBlas takes one complex product with k up to ", AsdBlas::max_size);
    }
    asd_blas_ = std::make_shared<AsdBlas>(request);
  }

  uint64_t held_bytes() const { return asd_blas_ ? asd_blas_->held_bytes() : 0; }

  void operator()(Queue& queue, const Operands& operands) const {
    const auto after = [](Transpose op, const Array& x) {
      return op == Transpose::none ? x : transposed(x);
    };
    const Array& out = operands.outputs[0];
    const Arrays all{after(op_a_, operands.input(problem_.a_input)),
                     after(op_b_, operands.input(problem_.b_input)),
                     has_c_ ? operands.input(problem_.c_input) : out, out};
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
    const oprack_scalar alpha = queue.scalar(problem_.alpha_scalar);
    const oprack_scalar beta = queue.scalar(problem_.beta_scalar);
    // Read `c` first, because `out` may be `c`.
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
      multiply(queue, sum, a, b);
      if (!equals(alpha, 1)) scale(queue, sum, sum, alpha);
      if (addend) add(queue, sum, sum, *addend);
    });
  }

  // A captured graph could be replayed beside another run of an asdBlas plan and corrupt its
  // memory, so a capture records the real products instead. Planning measures both ways.
  void multiply(Queue& queue, const Array& out, const Factor& a, const Factor& b) const {
    const bool uses_asd_blas =
        asd_blas_ && (queue.planning() || !queue.cann().is_capturing(queue.stream()));
    if (uses_asd_blas) {
      const Queue::Scope scope(queue);
      const Array left = load_conjugated(queue, a);
      asd_blas_->multiply(queue, out, left, load_conjugated(queue, b));
    }
    if (!uses_asd_blas || queue.planning()) multiply_by_planes(queue, out, a, b);
  }

  GemmProblem problem_;
  Transpose op_a_;
  Transpose op_b_;
  oprack_dtype dtype_;
  bool has_c_;
  std::shared_ptr<AsdBlas> asd_blas_;
};

template <bool use_asd_blas>
class Gemm : public Kernel {
 public:
  explicit Gemm(const Request& request) : Gemm(request, GemmSteps(request, use_asd_blas)) {}
  uint64_t held_bytes() const { return held_bytes_; }

 private:
  Gemm(const Request& request, const GemmSteps& steps)
      : Kernel(request, steps), held_bytes_(steps.held_bytes()) {}

  uint64_t held_bytes_;
};

OPRACK_KERNEL(Gemm<true>, .op = "blas.gemm", .name = "asdblas", .priority = 1, .in_place = "c",
              .flags = 0);
OPRACK_KERNEL(Gemm<false>, .op = "blas.gemm", .name = "aclnn", .in_place = "c", .flags = 0);

}  // namespace
}  // namespace oprack::blas
