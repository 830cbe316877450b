// inverse and inverse_ex: whole matrices in registers where they fit, else blocks in the workspace.
#include "cuda/factor/elimination.hpp"

namespace oprack::blas::cuda {
namespace {

class InverseInRegisters {
 public:
  explicit InverseInRegisters(const sdk::Request& request)
      : operands_(InverseProblem(request)),
        whole_(whole_inverse(operands_.a.dtype, operands_.n)),
        blocks_(blocks_for(operands_.batch, whole_.matrices_per_block)),
        is_packed_(sdk::is_packed(request.input(0)) && sdk::is_packed(request.output())),
        padding_(operands_.n > 0 && operands_.n % 2 == 0 ? operands_.n : 1 << 20) {
    if (!whole_.function) sdk::unsupported("a matrix does not fit in one multiprocessor");
  }

  void launch(const sdk::Launch& launch) const {
    whole_.function.launch(grid_of(blocks_), {operands_.bind(launch), is_packed_, padding_},
                           stream_of(launch));
  }

 private:
  EliminationOperands operands_;
  WholeInverse whole_;
  int64_t blocks_;
  bool is_packed_;
  Divisor padding_;
};

// Blocks nest: panels within tiles of `update_columns`, within blocks of `block_steps`, and in a
// large matrix within blocks of `wide_steps`. Each level updates only the columns of the level
// around it, so most arithmetic is in deep products.
class InverseInBlocks : public BlockedElimination {
 public:
  explicit InverseInBlocks(const sdk::Request& request, PanelShape shape = PanelShape::wide)
      : InverseInBlocks(request, EliminationOperands(InverseProblem(request)), shape) {}

  void launch(const sdk::Launch& launch) const {
    run_rounds(
        launch, [](const TransferArguments&, int64_t) {},
        [&](const TransferArguments& round, int64_t count) {
          functions_.store.launch(transfer_grid(count), round, stream_of(launch));
        });
  }

 private:
  InverseInBlocks(const sdk::Request& request, const EliminationOperands& operands,
                  PanelShape shape)
      : BlockedElimination(request, operands, shape, 0,
                           spare_rows(operands.n) * int64_t{padded_order(operands.n)}) {
    const int n = operands.n;
    if (!uses_gemm(n)) {
      eliminate({0, n});
      return;
    }
    for (int begin = 0; begin < n; begin += wide_steps) {
      const Range steps{begin, std::min(begin + wide_steps, n)};
      eliminate(steps);
      apply_by_gemm(request, steps);
    }
  }

  static bool uses_gemm(int n) { return n > 4 * wide_steps; }
  // The pivot rows of the updates, then the two factors of a gemm.
  static int spare_rows(int n) { return uses_gemm(n) ? 2 * wide_steps : block_steps; }

  void apply_by_gemm(const sdk::Request& request, Range steps) {
    const Block all = work();
    const Block pivot_rows = spare(0, wide_steps, all.width()).rows({0, steps.size()});
    const Block multipliers =
        spare(wide_steps * all.width(), all.height(), wide_steps).columns({0, steps.size()});
    sequence_.add([this, steps, multipliers, pivot_rows](const sdk::Launch& launch) {
      functions_.lift.launch(grid_of(operands_.n, 1, per_round_),
                             {state_in(launch.workspace()), steps, multipliers.at(launch).data,
                              pivot_rows.at(launch).data},
                             stream_of(launch));
    });
    sequence_.add_product(request, adds, multipliers, pivot_rows, all);
  }

  // Takes the steps of a block on its own columns.
  void eliminate(Range block) {
    const int width = block.size() > block_steps      ? block_steps
                      : block.size() > update_columns ? update_columns
                                                      : panel_.width;
    const int64_t block_tiles = sdk::ceil_div(block.size(), update_columns);
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      if (steps.size() <= panel_.width) {
        add_panel(steps, block, false);
      } else {
        eliminate(steps);
        add_step(functions_.gather, steps, block, block_tiles);
      }
      const int64_t tiles =
          width < update_columns ? 1 : block_tiles - sdk::ceil_div(steps.size(), update_columns);
      if (tiles > 0)
        add_step(functions_.update, steps, block, tiles,
                 sdk::ceil_div(operands_.n, functions_.update_rows));
    }
  }
};

}  // namespace

OPRACK_KERNEL(InverseInRegisters, .op = "blas.inverse", .name = "registers", .priority = 10,
              .in_place = "a");
OPRACK_KERNEL(InverseInRegisters, .op = "blas.inverse_ex", .name = "registers", .priority = 10,
              .in_place = "a");
OPRACK_KERNEL(InverseInBlocks, .op = "blas.inverse", .name = "blocked", .in_place = "a");
OPRACK_KERNEL(InverseInBlocks, .op = "blas.inverse_ex", .name = "blocked", .in_place = "a");
OPRACK_KERNEL(WithNarrowPanels<InverseInBlocks>, .op = "blas.inverse", .name = "narrow",
              .priority = -10, .in_place = "a");
OPRACK_KERNEL(WithNarrowPanels<InverseInBlocks>, .op = "blas.inverse_ex", .name = "narrow",
              .priority = -10, .in_place = "a");

}  // namespace oprack::blas::cuda
