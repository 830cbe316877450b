// Lays out the workspace of blocked elimination, and launches the steps that its users share.
#include "cuda/factor/blocked.hpp"

#include <numeric>

namespace oprack::blas::cuda {

BlockedElimination::BlockedElimination(const sdk::Request& request, const FactorOperands& operands,
                                       PanelShape shape, int extra_columns, int depth)
    : operands_(operands),
      dtype_(sdk::compute_dtype(operands.a.dtype)),
      functions_(blocked_functions(dtype_)),
      state_{.n = operands.n,
             .pitch = padded_order(operands.n) + padded_order(extra_columns),
             .depth = depth} {
  if (state_.n == 0) sdk::unsupported("the matrices are empty");
  constexpr uint64_t ample_workspace = uint64_t{1} << 30;
  constexpr uint64_t padding = array_count * sdk::workspace_alignment;
  const auto sizes = bytes_per_matrix();
  const auto bytes = static_cast<uint64_t>(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}));
  if (request.workspace_limit() < bytes + padding) {
    sdk::unsupported("it needs a workspace of ", bytes + padding, " bytes");
  }
  const uint64_t room =
      std::min(request.workspace_limit() - padding, std::max(ample_workspace, bytes));
  panel_ = panel_elimination(dtype_, state_.n, shape);
  const int64_t most = std::min(static_cast<int64_t>(room / bytes), panel_.most_matrices);
  per_round_ = sdk::ceil_div(operands.batch, sdk::ceil_div(operands.batch, most));
  for (const int64_t size : sizes) places_.push_back(sequence_.add_array(per_round_ * size));
}

auto BlockedElimination::bytes_per_matrix() const -> std::array<int64_t, array_count> {
  const int64_t n = state_.n, pitch = state_.pitch, depth = state_.depth;
  const int64_t element = sdk::size_of(dtype_);
  std::array<int64_t, array_count> bytes{};
  bytes[work_array] = n * pitch * element;
  bytes[multiplier_array] = bytes[pivot_row_array] = depth * pitch * element;
  bytes[triangle_array] = depth * depth * element;
  bytes[reciprocal_array] = depth > 0 ? n * element : 0;
  bytes[noise_array] = n * padded_order(state_.n) * int64_t{sizeof(PackedNoise)};
  bytes[offer_array] =
      2 * sdk::ceil_div(n, shared_panel_threads) * offer_words * int64_t{sizeof(uint64_t)};
  bytes[index_array] = (3 * n + 1) * int64_t{sizeof(int)};
  return bytes;
}

BlockedState BlockedElimination::state_in(const sdk::Launch& launch) const {
  const auto address = [&](Array array) -> void* { return places_[array].address(launch); };
  BlockedState state = state_;
  state.work = address(work_array);
  state.multipliers = address(multiplier_array);
  state.triangle = address(triangle_array);
  state.pivot_rows = address(pivot_row_array);
  state.reciprocals = address(reciprocal_array);
  state.noise = static_cast<PackedNoise*>(address(noise_array));
  state.offers = static_cast<uint64_t*>(address(offer_array));
  state.original_row = static_cast<int*>(address(index_array));
  state.step_of_row = state.original_row + per_round_ * state.n;
  state.row_of_step = state.step_of_row + per_round_ * state.n;
  state.first_zero_pivot = state.row_of_step + per_round_ * state.n;
  return state;
}

void BlockedElimination::add_panel(Range steps) {
  const int rows = state_.n - StepArguments{state_, steps, {}}.first_panel_row();
  const int64_t blocks = sdk::ceil_div(rows, panel_.block_rows);
  if (blocks == 1) return add_step(panel_.function, steps, {}, 1);
  sequence_.add_step([this, steps, blocks](const sdk::Launch& launch, char*) {
    panel_.function.launch_together(grid_of(blocks, 1, per_round_), {state_in(launch), steps, {}},
                                    stream_of(launch));
  });
}

void BlockedElimination::add_step(const DeviceFunction<StepArguments>& function, Range steps,
                                  Range columns, int64_t x, int64_t y) {
  sequence_.add_step([this, function, steps, columns, x, y](const sdk::Launch& launch, char*) {
    function.launch(grid_of(x, y, per_round_), {state_in(launch), steps, columns},
                    stream_of(launch));
  });
}

dim3 BlockedElimination::transfer_grid(int64_t count) const {
  return grid_of(sdk::ceil_div(state_.n, functions_.load.threads() / warp_size), 1, count);
}

void BlockedElimination::load(const TransferArguments& round, cudaStream_t stream) const {
  if (state_.n > panel_.block_rows) {
    const size_t bytes = per_round_ * bytes_per_matrix()[offer_array];
    check(cudaMemsetAsync(round.state.offers, 0, bytes, stream), "clearing the workspace");
  }
  functions_.load.launch(transfer_grid(per_round_), round, stream);
}

}  // namespace oprack::blas::cuda
