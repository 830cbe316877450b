// Large c32 and c64 products on tensor cores, computed by cuBLASLt's real f16 product.
// split_kernels.hpp describes the method.
#include <cmath>

#include "cuda/gemm/cublas.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/gemm/split_kernels.hpp"
#include "oprack/abi/cuda.h"
#include "oprack/sdk/workspace.hpp"

namespace oprack::blas::cuda {
namespace {

// One term is exact for c32, and is what precision=fast allows for c64.
int terms_for(const GemmProblem& problem) {
  return problem.out.dtype == OPRACK_C64 && problem.precision == Precision::standard ? 3 : 1;
}

// Tensor cores truncate their sums, so the error grows linearly with k if the terms share a sign.
// The error of a rounded sum grows with sqrt(k). To match it, k is cut into slices about sqrt(k)
// deep, and the slices' results are added with rounding.
int64_t deepest_slice(const GemmProblem& problem) {
  constexpr int64_t bounds_workspace = 4096;
  if (terms_for(problem) == 1) return bounds_workspace;
  const auto depth = static_cast<int64_t>(3 * std::sqrt(static_cast<double>(problem.k)));
  return std::max<int64_t>(depth / split_tile, 1) * split_tile;
}

class SplitGemm {
 public:
  static void supports(const sdk::Request& request) {
    const GemmProblem problem(request);
    if (sdk::compute_dtype(problem.out.dtype) != OPRACK_C64) {
      sdk::unsupported("it takes c32 and c64");
    }
    // Both the gain and the accuracy of three terms depend on the generation of tensor cores.
    if (terms_for(problem) > 1 &&
        request.host().extension<oprack_cuda>(OPRACK_CUDA_EXTENSION).compute_capability != 90) {
      sdk::unsupported("c64 at default precision needs compute capability 9.0");
    }
    if (problem.k < split_tile) sdk::unsupported("k is below ", split_tile);
    if (std::max({problem.m, problem.n, problem.k}) > max_grid_yz * split_tile) {
      sdk::unsupported("the matrices do not fit in its grids");
    }
  }

  explicit SplitGemm(const sdk::Request& request) : SplitGemm(request, GemmProblem(request)) {}

  uint64_t workspace_bytes() const { return own_bytes_ + engine_->workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    cudaStream_t stream = stream_of(launch);
    SplitArguments arguments = planned_;
    const GemmArguments& gemm = arguments.gemm = gemm_.bind(launch);
    if (gemm.k == 0) {
      return without_product_.launch(elementwise_grid(without_product_, gemm), gemm, stream);
    }
    char* workspace = launch.workspace<char>();
    arguments.summaries[0] = launch.workspace<LineSummary>();
    arguments.summaries[1] = arguments.summaries[0] + rows_;
    arguments.halves[0] = workspace + a_offset_;
    arguments.halves[1] = workspace + b_offset_;
    arguments.product = workspace + product_offset_;
    for (; arguments.matrix < gemm.batch; ++arguments.matrix) {
      multiply(arguments, workspace + own_bytes_, stream);
    }
  }

 private:
  SplitGemm(const sdk::Request& request, const GemmProblem& problem)
      : gemm_(problem),
        rows_(sdk::round_up(gemm_.arguments().m, split_tile)),
        columns_(sdk::round_up(gemm_.arguments().n, split_tile)) {
    planned_.terms = terms_for(problem);
    planned_.tolerance = problem.precision == Precision::fast ? 0x1p-11F : 0x1p-23F;
    planned_.product_pitch = columns_;
    const int64_t slices = sdk::ceil_div(problem.k, deepest_slice(problem));
    planned_.depth = static_cast<int>(sdk::round_up(sdk::ceil_div(problem.k, slices), split_tile));

    const int64_t length = int64_t{2} * planned_.terms * planned_.depth;
    sdk::WorkspaceLayout arrays;
    arrays.add<LineSummary>(rows_ + columns_);
    a_offset_ = arrays.add<sdk::f16>(rows_ * length);
    b_offset_ = arrays.add<sdk::f16>(2 * columns_ * length);
    product_offset_ = arrays.add<sdk::c64>(rows_ * columns_);
    own_bytes_ = arrays.bytes();
    if (own_bytes_ > request.workspace_limit()) {
      sdk::unsupported("it needs a workspace of ", own_bytes_, " bytes");
    }

    const CublasProblem product{.left = {OPRACK_F16, length, 2 * columns_, length, 0, CUBLAS_OP_T},
                                .right = {OPRACK_F16, length, rows_, length},
                                .result = {OPRACK_F32, 2 * columns_, rows_, 2 * columns_}};
    engine_ =
        std::make_unique<CublasProduct>(request.state<Cublas>().library(), product, wide_alignment,
                                        request.workspace_limit() - own_bytes_);
    functions_ = split_functions();
    without_product_ = direct_gemm(OPRACK_C64);
  }

  void multiply(SplitArguments arguments, void* engine_workspace, cudaStream_t stream) const {
    const GemmArguments& gemm = arguments.gemm;
    const auto tiles_of = [&](int64_t depth) {
      return grid_of(std::max(rows_, columns_) / split_tile, sdk::ceil_div(depth, split_tile), 2);
    };
    check(cudaMemsetAsync(arguments.summaries[0], 0, a_offset_, stream), "clearing the workspace");
    functions_.survey.launch(tiles_of(gemm.k), arguments, stream);
    for (; arguments.first_k < gemm.k; arguments.first_k += arguments.depth) {
      functions_.split.launch(tiles_of(arguments.depth), arguments, stream);
      const oprack_scalar one{1, 0, 0};
      engine_->launch({one, arguments.first_k > 0 ? one : oprack_scalar{}, arguments.halves[1],
                       arguments.halves[0], arguments.product, engine_workspace},
                      stream);
    }
    functions_.finish.launch(
        grid_of(sdk::ceil_div(gemm.n, finish_tile), sdk::ceil_div(gemm.m, finish_tile)), arguments,
        stream);
  }

  OrientedGemm gemm_;
  int64_t rows_, columns_;  // with padding
  SplitArguments planned_;
  uint64_t a_offset_ = 0, b_offset_ = 0, product_offset_ = 0, own_bytes_ = 0;
  std::unique_ptr<const CublasProduct> engine_;
  SplitFunctions functions_;
  GemmFunction without_product_;
};

// `SplitGemm` with a priority above cuBLASLt's, for the sizes at which its extra passes pay off.
struct LargeSplitGemm : SplitGemm {
  using SplitGemm::SplitGemm;

  static void supports(const sdk::Request& request) {
    SplitGemm::supports(request);
    const GemmProblem problem(request);
    // c32 gains at smaller sizes, because cuBLASLt needs it converted to c64 first.
    const bool is_half = problem.out.dtype == OPRACK_C32;
    // For a smaller result cuBLASLt uses split-k, whose error is less than half the error of the
    // three-term method.
    const int64_t least_elements = is_half ? 1 << 18 : terms_for(problem) == 1 ? 1 << 21 : 1 << 22;
    if (std::min(problem.m, problem.n) < (is_half ? 256 : 512) ||
        problem.m * problem.n < least_elements || problem.k < (is_half ? 512 : 1024)) {
      sdk::unsupported("it is not large");
    }
  }
};

}  // namespace

OPRACK_KERNEL(SplitGemm, .op = "blas.gemm", .name = "split", .priority = -10, .in_place = "c");
OPRACK_KERNEL(LargeSplitGemm, .op = "blas.gemm", .name = "large_split", .priority = 15,
              .in_place = "c");

}  // namespace oprack::blas::cuda
