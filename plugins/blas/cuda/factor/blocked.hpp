// The host code that large inverses and large systems share. Both copy their matrices to the
// workspace and eliminate them there. A batch that does not fit is processed in several rounds.
#pragma once

#include "cuda/common/blocks.hpp"
#include "cuda/factor/blocked_kernels.hpp"

namespace oprack::blas::cuda {

class BlockedElimination {
 public:
  // Each matrix gets `extra_columns` from column `padded_order(n)` on. `depth` is BlockedState's.
  BlockedElimination(const sdk::Request& request, const FactorOperands& operands, PanelShape shape,
                     int extra_columns, int depth);

  uint64_t workspace_bytes() const { return sequence_.workspace_bytes(); }

 protected:
  // The arrays of BlockedState that trsm and gemm work on.
  Block work() const { return block_of(work_array, state_.n, state_.pitch); }
  Block multipliers() const { return block_of(multiplier_array, state_.depth, state_.pitch); }
  Block triangle() const { return block_of(triangle_array, state_.depth, state_.depth); }
  Block pivot_rows() const { return block_of(pivot_row_array, state_.depth, state_.pitch); }

  void add_panel(Range steps);
  // Adds a launch with `x` by `y` blocks for each matrix.
  void add_step(const DeviceFunction<StepArguments>& function, Range steps, Range columns,
                int64_t x, int64_t y = 1);

  // Each round loads a, calls `before`, runs the sequence, reports the status, and calls `after`.
  // Both callbacks get the round and the number of its matrices that lie inside the batch.
  template <class Before, class After>
  void run_rounds(const sdk::Launch& launch, Before before, After after) const {
    TransferArguments round{operands_.bind(launch), 0, state_in(launch)};
    for (; round.first_matrix < operands_.batch; round.first_matrix += per_round_) {
      const int64_t count = std::min(per_round_, operands_.batch - round.first_matrix);
      load(round, stream_of(launch));
      before(round, count);
      sequence_.launch(launch);
      functions_.report.launch(grid_of(1, 1, count), round, stream_of(launch));
      after(round, count);
    }
  }
  dim3 transfer_grid(int64_t count) const;

  FactorOperands operands_;
  oprack_dtype dtype_;  // in the workspace
  BlockedFunctions functions_;
  PanelElimination panel_;
  BlockSequence sequence_;

 private:
  enum Array {
    work_array,
    multiplier_array,
    triangle_array,
    pivot_row_array,
    reciprocal_array,
    noise_array,
    offer_array,
    index_array,
    array_count
  };

  std::array<int64_t, array_count> bytes_per_matrix() const;
  Block block_of(Array array, int rows, int columns) const {
    return Block::array(places_[array], dtype_, per_round_, rows, columns);
  }
  BlockedState state_in(const sdk::Launch& launch) const;
  void load(const TransferArguments& round, cudaStream_t stream) const;

  BlockedState state_;
  int64_t per_round_ = 0;
  std::vector<sdk::Place> places_;  // indexed by Array
};

template <class Kernel>
struct WithNarrowPanels : Kernel {
  explicit WithNarrowPanels(const sdk::Request& request) : Kernel(request, PanelShape::narrow) {}
};

}  // namespace oprack::blas::cuda
