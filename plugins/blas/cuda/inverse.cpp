// inverse and inverse_ex: whole matrices in registers where they fit, else blocks in the workspace.
#include "cuda/inverse_kernels.hpp"

namespace oprack::blas::cuda {

InverseArguments::InverseArguments(const InverseProblem& problem)
    : n(static_cast<int>(problem.n)),
      batch(problem.batch.count()),
      a(problem.a, problem.batch, InverseProblem::a_operand),
      out(problem.out, problem.batch, InverseProblem::out_operand),
      info({}, problem.batch, InverseProblem::info_operand) {
  // Offsets within a block of rows are 32-bit. No device has the memory for such a matrix.
  if (problem.n > 1 << 21) sdk::unsupported("n is ", problem.n, ", but the limit is 2^21");
}

InverseArguments InverseArguments::bind(const sdk::Launch& launch, bool has_info) const {
  InverseArguments bound = *this;
  bound.a.point_at(launch.input(0));
  bound.out.point_at(launch.output(inverse_out));
  bound.info.point_at(has_info ? launch.output(inverse_info) : nullptr);
  bound.report = launch.raw().report;
  bound.report_tag = launch.raw().report_tag;
  return bound;
}

namespace {

class InverseInRegisters {
 public:
  explicit InverseInRegisters(const sdk::Request& request)
      : arguments_(InverseProblem(request)),
        has_info_(request.output_count() > inverse_info),
        whole_(whole_inverse(arguments_.a.dtype, arguments_.n)),
        blocks_(sdk::ceil_div(arguments_.batch, whole_.matrices_per_block)) {
    if (!whole_.function) sdk::unsupported("a matrix does not fit in one multiprocessor");
    if (blocks_ > max_grid_x) sdk::unsupported("the batch does not fit in one grid");
  }

  void launch(const sdk::Launch& launch) const {
    whole_.function.launch(grid_of(blocks_), arguments_.bind(launch, has_info_), stream_of(launch));
  }

 private:
  InverseArguments arguments_;
  bool has_info_;
  WholeInverse whole_;
  int64_t blocks_;
};

// Blocks nest: panels within tiles of `update_columns`, within the widest blocks. Each level
// updates only the columns of the level round it, so most arithmetic is in deep products.
class InverseInBlocks {
 public:
  explicit InverseInBlocks(const sdk::Request& request)
      : arguments_(InverseProblem(request)),
        has_info_(request.output_count() > inverse_info),
        functions_(blocked_inverse(arguments_.a.dtype)),
        panel_(panel_elimination(arguments_.a.dtype, arguments_.n)),
        element_bytes_(sdk::size_of(sdk::compute_dtype(arguments_.a.dtype))) {
    if (arguments_.n == 0) sdk::unsupported("the matrices are empty");
    state_.n = arguments_.n;
    state_.pitch = static_cast<int>(sdk::round_up(state_.n, update_columns));

    constexpr uint64_t ample_workspace = uint64_t{1} << 30;
    const uint64_t room =
        std::min(request.workspace_limit(), std::max(ample_workspace, bytes_per_matrix()));
    const auto fitting = static_cast<int64_t>(room / bytes_per_matrix());
    if (fitting == 0) sdk::unsupported("it needs a workspace of ", bytes_per_matrix(), " bytes");
    const int64_t rounds = sdk::ceil_div(arguments_.batch, std::min(fitting, max_grid_yz));
    matrices_per_round_ = sdk::ceil_div(arguments_.batch, rounds);
  }

  uint64_t workspace_bytes() const { return matrices_per_round_ * bytes_per_matrix(); }

  void launch(const sdk::Launch& launch) const {
    TransferArguments transfer{arguments_.bind(launch, has_info_), 0, state_in(launch.workspace())};
    const int64_t row_blocks = sdk::ceil_div(state_.n, functions_.load.threads() / warp_size);
    for (int64_t& first = transfer.first_matrix; first < arguments_.batch;
         first += matrices_per_round_) {
      const Round round{transfer.state, std::min(matrices_per_round_, arguments_.batch - first),
                        stream_of(launch)};
      const dim3 grid = grid_of(row_blocks, 1, round.matrices);
      functions_.load.launch(grid, transfer, round.stream);
      eliminate(round, {0, state_.n});
      functions_.store.launch(grid, transfer, round.stream);
    }
  }

 private:
  struct Round {
    const BlockedState& state;
    int64_t matrices;
    cudaStream_t stream;
  };

  int64_t row_bytes() const { return state_.pitch * element_bytes_; }
  uint64_t bytes_per_matrix() const {
    return (state_.n + block_steps) * row_bytes() + (2 * state_.n + 1) * sizeof(int);
  }

  BlockedState state_in(void* workspace) const {
    char* next = static_cast<char*>(workspace);
    const auto take = [&](int64_t bytes_each) {
      return static_cast<void*>(std::exchange(next, next + matrices_per_round_ * bytes_each));
    };
    const auto take_integers = [&](int count) {
      return static_cast<int*>(take(count * int64_t{sizeof(int)}));
    };
    BlockedState state = state_;
    state.work = take(state.n * row_bytes());
    state.pivot_rows = take(block_steps * row_bytes());
    state.step_of_row = take_integers(state.n);
    state.row_of_step = take_integers(state.n);
    state.first_zero_pivot = take_integers(1);
    return state;
  }

  // Takes the steps of a block on its own columns.
  void eliminate(const Round& round, Range block) const {
    const int width = block.size() > block_steps      ? block_steps
                      : block.size() > update_columns ? update_columns
                                                      : panel_.width;
    const int64_t block_tiles = sdk::ceil_div(block.size(), update_columns);
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      const auto run = [&](const DeviceFunction<StepArguments>& function, int64_t x, int64_t y) {
        function.launch(grid_of(x, y, round.matrices), {round.state, steps, block}, round.stream);
      };
      if (steps.size() <= panel_.width) {
        run(panel_.function, 1, 1);
      } else {
        eliminate(round, steps);
        run(functions_.gather, block_tiles, 1);
      }
      const int64_t tiles =
          width < update_columns ? 1 : block_tiles - sdk::ceil_div(steps.size(), update_columns);
      if (tiles > 0) run(functions_.update, tiles, sdk::ceil_div(state_.n, functions_.update_rows));
    }
  }

  InverseArguments arguments_;
  bool has_info_;
  BlockedInverse functions_;
  PanelElimination panel_;
  int64_t element_bytes_;
  BlockedState state_;
  int64_t matrices_per_round_ = 0;
};

}  // namespace

OPRACK_KERNEL(InverseInRegisters, .op = "blas.inverse", .name = "registers", .priority = 10,
              .in_place_inputs = 1);
OPRACK_KERNEL(InverseInRegisters, .op = "blas.inverse_ex", .name = "registers", .priority = 10,
              .in_place_inputs = 1);
OPRACK_KERNEL(InverseInBlocks, .op = "blas.inverse", .name = "blocked", .in_place_inputs = 1);
OPRACK_KERNEL(InverseInBlocks, .op = "blas.inverse_ex", .name = "blocked", .in_place_inputs = 1);

}  // namespace oprack::blas::cuda
