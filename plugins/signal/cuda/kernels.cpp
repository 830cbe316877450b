// Plans copies and direct convolution on CUDA.
#include <bit>

#include "common/convolution.hpp"
#include "cuda/functions.hpp"

namespace oprack::signal {
namespace cuda {
namespace {

using sdk::cuda::grid_of;
using sdk::cuda::max_grid_x;

class CudaCopy : public Step {
 public:
  explicit CudaCopy(const Copy& copy)
      : function_(copy_function(copy)), arguments_{CopyLoops(copy), copy.scale} {
    constexpr int64_t per_thread = CopyArguments::columns_per_thread;
    const CopyLoops& loops = arguments_.loops;
    // In a transposition a warp is a patch of 4 x 8, which fills memory sectors on both sides.
    // Otherwise the tiles are as wide as they can be while few of their threads are idle.
    int64_t lanes = loops.transposes && loops.rows.extent >= 4 ? 8 : block_threads;
    const int64_t columns = loops.columns.extent;
    while (lanes > 1 && lanes * per_thread >= 2 * columns) lanes /= 2;
    while (lanes > 16 && sdk::round_up(columns, lanes * per_thread) > columns + columns / 8)
      lanes /= 2;
    arguments_.lane_bits = std::countr_zero<uint64_t>(lanes);
    arguments_.across = sdk::ceil_div(columns, lanes * per_thread);
    arguments_.down = sdk::ceil_div(loops.rows.extent, block_threads / lanes);
    tiles_ = loops.matrices * arguments_.down * arguments_.across;
    if (tiles_ > max_grid_x) sdk::unsupported("the copy needs 2^31 blocks or more");
  }

  void run(const void* from, void* to, char* /*workspace*/, void* stream) const override {
    CopyArguments bound = arguments_;
    bound.from = from;
    bound.to = to;
    function_.launch(grid_of(tiles_), bound, static_cast<cudaStream_t>(stream));
  }

 private:
  DeviceFunction<CopyArguments> function_;
  CopyArguments arguments_;
  int64_t tiles_;
};

class DirectConvolution {
 public:
  explicit DirectConvolution(const sdk::Request& request)
      : function_(convolve_function(sdk::compute_dtype(request.output().dtype))) {
    const Convolution problem(request);
    const auto operand = [&](const sdk::Layout& layout, Convolution::Operand index) {
      ConvolveArguments::Operand described{
          nullptr, sdk::is_complex_dtype(layout.dtype), sdk::stride(layout, -1), {}};
      std::ranges::copy(problem.batch.strides[index], described.batch_strides);
      return described;
    };
    const int64_t row_tiles = sdk::ceil_div(problem.kept.count, ConvolveArguments::tile_results);
    arguments_ = {.signal = operand(problem.signal, Convolution::signal_operand),
                  .filter = operand(problem.filter, Convolution::filter_operand),
                  .out = operand(problem.out, Convolution::out_operand),
                  .part = sdk::real_dtype(problem.out.dtype),
                  .batch_rank = problem.batch.rank,
                  .batch_shape = {},
                  .samples = problem.samples,
                  .taps = problem.taps,
                  .kept = problem.kept,
                  .row_tiles = row_tiles,
                  .tiles = row_tiles * problem.batch.count()};
    std::ranges::copy(problem.batch.shape, arguments_.batch_shape);
    signal_input_ = problem.signal_input;
  }

  void launch(const sdk::Launch& launch) const {
    ConvolveArguments bound = arguments_;
    bound.signal.data = const_cast<void*>(launch.input(signal_input_));
    bound.filter.data = const_cast<void*>(launch.input(1 - signal_input_));
    bound.out.data = launch.output();
    function_.launch(grid_of(std::min(bound.tiles, max_grid_x)), bound,
                     sdk::cuda::stream_of(launch));
  }

 private:
  DeviceFunction<ConvolveArguments> function_;
  ConvolveArguments arguments_{};
  int signal_input_ = 0;
};

}  // namespace

OPRACK_KERNEL(DirectConvolution, .op = "signal.convolve", .name = "direct");

}  // namespace cuda

const DeviceTraits device_traits{.axes_per_pass = cuda::max_pass_axes, .direct_products = 384};

std::unique_ptr<Step> plan_copy(const sdk::Request& /*request*/, const Copy& copy) {
  return std::make_unique<cuda::CudaCopy>(copy);
}

}  // namespace oprack::signal
