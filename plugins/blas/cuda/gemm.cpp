// gemm with the pack's own device functions: any problem, and no workspace.
#include "cuda/gemm.hpp"

namespace oprack::blas::cuda {

OrientedGemm::OrientedGemm(const GemmProblem& problem)
    : arguments_{.m = problem.m,
                 .n = problem.n,
                 .k = problem.k,
                 .batch = problem.batch.count(),
                 .a = {problem.a, problem.batch, GemmProblem::a_operand},
                 .b = {problem.b, problem.batch, GemmProblem::b_operand},
                 .c = {problem.c, problem.batch, GemmProblem::c_operand},
                 .out = {problem.out, problem.batch, GemmProblem::out_operand}},
      transposed_(problem.m > 1 && (problem.n == 1 || !arguments_.out.is_row_major())) {
  if (!transposed_) return;
  std::swap(arguments_.m, arguments_.n);
  std::swap(arguments_.a, arguments_.b);
  for (Matrices* operand : {&arguments_.a, &arguments_.b, &arguments_.c, &arguments_.out}) {
    operand->transpose();
  }
}

GemmArguments OrientedGemm::bind(const sdk::Launch& launch) const {
  GemmArguments bound = arguments_;
  bound.a.point_at(launch.input(transposed_ ? gemm_b : gemm_a));
  bound.b.point_at(launch.input(transposed_ ? gemm_a : gemm_b));
  bound.c.point_at(launch.input(gemm_c));
  bound.out.point_at(launch.output());
  if (is_zero(launch.scalar(gemm_alpha))) bound.k = 0;
  if (bound.k > 0) bound.alpha = launch.scalar(gemm_alpha);
  if (bound.c.data) bound.beta = launch.scalar(gemm_beta);
  return bound;
}

namespace {

class GeneralGemm {
 public:
  explicit GeneralGemm(const sdk::Request& request) : gemm_(GemmProblem(request)) {
    const GemmArguments& arguments = gemm_.arguments();
    // A tile pays only where its threads have elements to share.
    if (arguments.k <= 4 || (arguments.m * arguments.n <= 64 && arguments.k <= 64)) {
      function_ = direct_gemm(arguments.out.dtype);
      grid_ = elementwise_grid(function_, arguments);
      return;
    }
    const int elements = elements_per_side(arguments, request.host().device().processor_count);
    const int side = elements * gemm_threads_per_side;
    function_ = tiled_gemm(arguments.out.dtype, elements);
    grid_ = grid_of(sdk::ceil_div(arguments.n, side),
                    std::min(sdk::ceil_div(arguments.m, side), max_grid_yz),
                    std::min(arguments.batch, max_grid_yz));
  }

  void launch(const sdk::Launch& launch) const {
    function_.launch(grid_, gemm_.bind(launch), stream_of(launch));
  }

 private:
  // The largest tile that is more than half full each way and leaves no processor idle.
  static int elements_per_side(const GemmArguments& arguments, int processors) {
    for (const int elements : {4, 2}) {
      const int side = elements * gemm_threads_per_side;
      const int64_t tiles =
          arguments.batch * sdk::ceil_div(arguments.m, side) * sdk::ceil_div(arguments.n, side);
      if (std::min(arguments.m, arguments.n) > side / 2 && tiles >= processors) return elements;
    }
    return 1;
  }

  OrientedGemm gemm_;
  GemmFunction function_;
  dim3 grid_;
};

// The same functions, asked before cuBLAS for the problems on which they are faster.
struct SmallGemm : GeneralGemm {
  using GeneralGemm::GeneralGemm;

  static void supports(const sdk::Request& request) {
    const GemmProblem problem(request);
    const int64_t elements = problem.batch.count() * problem.m * problem.n;
    const bool is_brief = problem.k <= 64 && elements <= 128 * 128;
    const bool has_small_matrices = std::max({problem.m, problem.n, problem.k}) <= 8;
    if (!is_brief && !has_small_matrices && problem.k > 0) sdk::unsupported("it is not small");
  }
};

}  // namespace

OPRACK_KERNEL(GeneralGemm, .op = "blas.gemm", .name = "general", .in_place_inputs = 1 << gemm_c);
OPRACK_KERNEL(SmallGemm, .op = "blas.gemm", .name = "small", .priority = 20,
              .in_place_inputs = 1 << gemm_c);

}  // namespace oprack::blas::cuda
