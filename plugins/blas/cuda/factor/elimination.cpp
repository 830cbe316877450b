// Lays out the workspace of blocked elimination, and launches its shared steps.
#include "cuda/factor/elimination.hpp"

namespace oprack::blas::cuda {

int checked_order(int64_t n) {
  // No device has the memory for such a matrix.
  if (n > 1 << 21) sdk::unsupported("n is ", n, ", but the limit is 2^21");
  return static_cast<int>(n);
}

EliminationOperands EliminationOperands::bind(const sdk::Launch& launch) const {
  EliminationOperands bound = *this;
  bound.a.point_at(launch.input(0));
  bound.out.point_at(launch.output(inverse_out));
  bound.info.point_at(has_info ? launch.output(inverse_info) : nullptr);
  bound.report = launch.raw().report;
  bound.report_tag = launch.raw().report_tag;
  return bound;
}

BlockedElimination::BlockedElimination(const sdk::Request& request,
                                       const EliminationOperands& operands, PanelShape shape,
                                       int extra_columns, int64_t spare_elements)
    : operands_(operands),
      dtype_(sdk::compute_dtype(operands.a.dtype)),
      functions_(blocked_inverse(dtype_)),
      state_{.n = operands.n, .pitch = padded_order(operands.n) + padded_order(extra_columns)},
      spare_elements_(spare_elements) {
  if (state_.n == 0) sdk::unsupported("the matrices are empty");
  constexpr uint64_t ample_workspace = uint64_t{1} << 30;
  const uint64_t bytes = elements_per_matrix() * sdk::size_of(dtype_) +
                         offers_per_matrix() * sizeof(uint64_t) + (2 * state_.n + 1) * sizeof(int);
  const uint64_t limit = request.workspace_limit() / workspace_alignment * workspace_alignment;
  const auto fitting =
      static_cast<int64_t>(std::min(limit, std::max(ample_workspace, bytes)) / bytes);
  if (fitting == 0)
    sdk::unsupported("it needs a workspace of ", sdk::round_up(bytes, workspace_alignment),
                     " bytes");
  panel_ = panel_elimination(dtype_, state_.n, shape);
  const int64_t rounds = sdk::ceil_div(operands.batch, std::min(fitting, panel_.most_matrices));
  per_round_ = sdk::ceil_div(operands.batch, rounds);
  sequence_ = Sequence(per_round_ * bytes);
}

int64_t BlockedElimination::elements_per_matrix() const {
  return int64_t{state_.n} * state_.pitch + spare_elements_;
}

int64_t BlockedElimination::offers_per_matrix() const {
  return 2 * sdk::ceil_div(state_.n, shared_panel_threads) * offer_words;
}

Block BlockedElimination::spare(int64_t first, int64_t rows, int64_t columns) const {
  const int64_t before = per_round_ * (int64_t{state_.n} * state_.pitch + first);
  return {dtype_, before * sdk::size_of(dtype_), per_round_, rows, columns};
}

BlockedState BlockedElimination::state_in(void* workspace) const {
  const int64_t element_bytes = per_round_ * sdk::size_of(dtype_);
  char* first = static_cast<char*>(workspace);
  BlockedState state = state_;
  state.work = first;
  state.pivot_rows = first + element_bytes * state.n * state.pitch;
  state.offers = reinterpret_cast<uint64_t*>(first + element_bytes * elements_per_matrix());
  state.step_of_row = reinterpret_cast<int*>(state.offers + per_round_ * offers_per_matrix());
  state.row_of_step = state.step_of_row + per_round_ * state.n;
  state.first_zero_pivot = state.row_of_step + per_round_ * state.n;
  return state;
}

void BlockedElimination::add_panel(Range steps, Range columns, bool factors) {
  const int64_t blocks =
      sdk::ceil_div(state_.n - first_panel_row(steps, factors), panel_.block_rows);
  sequence_.add([this, steps, columns, factors, blocks](const sdk::Launch& launch) {
    const StepArguments arguments{state_in(launch.workspace()), steps, columns, factors};
    const dim3 grid = grid_of(blocks, 1, per_round_);
    if (blocks == 1) return panel_.function.launch(grid, arguments, stream_of(launch));
    panel_.function.launch_together(grid, arguments, stream_of(launch));
  });
}

void BlockedElimination::add_step(const DeviceFunction<StepArguments>& function, Range steps,
                                  Range columns, int64_t x, int64_t y) {
  sequence_.add([this, function, steps, columns, x, y](const sdk::Launch& launch) {
    function.launch(grid_of(x, y, per_round_), {state_in(launch.workspace()), steps, columns},
                    stream_of(launch));
  });
}

dim3 BlockedElimination::transfer_grid(int64_t count) const {
  return grid_of(sdk::ceil_div(state_.n, functions_.load.threads() / warp_size), 1, count);
}

void BlockedElimination::load(const TransferArguments& round, cudaStream_t stream) const {
  if (state_.n > panel_.block_rows) {
    const size_t bytes = per_round_ * offers_per_matrix() * sizeof(uint64_t);
    check(cudaMemsetAsync(round.state.offers, 0, bytes, stream), "clearing the workspace");
  }
  functions_.load.launch(transfer_grid(per_round_), round, stream);
}

}  // namespace oprack::blas::cuda
