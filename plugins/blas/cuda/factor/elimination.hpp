// What large inverses and large systems share: matrices that are eliminated in the workspace, a
// round of the batch at a time.
#pragma once

#include "cuda/common/sequence.hpp"
#include "cuda/factor/inverse_kernels.hpp"

namespace oprack::blas::cuda {

class BlockedElimination {
 public:
  // Each matrix has `extra_columns` from column `padded_order` on, and `spare_elements` elsewhere.
  BlockedElimination(const sdk::Request& request, const EliminationOperands& operands,
                     PanelShape shape, int extra_columns, int64_t spare_elements);

  static int padded_order(int n) { return static_cast<int>(sdk::round_up(n, update_columns)); }

  uint64_t workspace_bytes() const { return sequence_.workspace_bytes(); }

 protected:
  // The padded matrices of a round, with their extra columns.
  Block work() const { return {dtype_, 0, per_round_, state_.n, state_.pitch}; }
  // Matrices that take up the spare elements from `first` on.
  Block spare(int64_t first, int64_t rows, int64_t columns) const;
  BlockedState state_in(void* workspace) const;

  void add_panel(Range steps, Range columns, bool factors);
  void add_step(const DeviceFunction<StepArguments>& function, Range steps, Range columns,
                int64_t x, int64_t y = 1);

  // For each round: loads a, calls `before`, runs the sequence, reports, and calls `after`. Those
  // two get the round and the count of its matrices that are in the batch.
  template <class Before, class After>
  void run_rounds(const sdk::Launch& launch, Before before, After after) const {
    TransferArguments round{operands_.bind(launch), 0, state_in(launch.workspace())};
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

  EliminationOperands operands_;
  oprack_dtype dtype_;  // in the workspace
  BlockedInverse functions_;
  PanelElimination panel_;
  int64_t per_round_ = 0;
  Sequence sequence_;

 private:
  void load(const TransferArguments& round, cudaStream_t stream) const;
  int64_t elements_per_matrix() const;
  int64_t offers_per_matrix() const;

  BlockedState state_;
  int64_t spare_elements_;
};

template <class Kernel>
struct WithNarrowPanels : Kernel {
  explicit WithNarrowPanels(const sdk::Request& request) : Kernel(request, PanelShape::narrow) {}
};

}  // namespace oprack::blas::cuda
