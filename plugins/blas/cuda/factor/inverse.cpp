// inverse and inverse_ex, by Gauss-Jordan elimination with partial pivoting. A matrix is held in
// registers if it fits, and is otherwise eliminated by blocks in the workspace.
#include "cuda/factor/blocked.hpp"
#include "cuda/factor/kernels.hpp"
#include "cuda/triangular/triangular.hpp"

namespace oprack::blas::cuda {
namespace {

class InverseInRegisters {
 public:
  explicit InverseInRegisters(const sdk::Request& request)
      : operands_(InverseProblem(request)),
        inverse_(register_inverse(operands_.a.dtype, operands_.n)),
        blocks_(blocks_for(operands_.batch, inverse_.matrices_per_block)),
        is_packed_(sdk::is_packed(request.input("a")) && sdk::is_packed(request.output())),
        padding_(operands_.n > 0 && operands_.n % 2 == 0 ? operands_.n : 1 << 20) {
    if (!inverse_.function) sdk::unsupported("a matrix does not fit in one multiprocessor");
  }

  void launch(const sdk::Launch& launch) const {
    inverse_.function.launch(grid_of(blocks_), {operands_.bind(launch), is_packed_, padding_},
                             stream_of(launch));
  }

 private:
  FactorOperands operands_;
  RegisterInverse inverse_;
  int64_t blocks_;
  bool is_packed_;
  Divisor padding_;
};

// Blocks of steps nest: panels lie within blocks of `update_columns`, those within blocks of
// `block_steps`, and in a large matrix those within blocks of `wide_steps`. Each block updates only
// the columns of the block around it, so most of the arithmetic is in products with a large k.
class InverseInBlocks : public BlockedElimination {
 public:
  explicit InverseInBlocks(const sdk::Request& request, PanelShape shape = PanelShape::wide)
      : InverseInBlocks(request, FactorOperands(InverseProblem(request)), shape) {}

  void launch(const sdk::Launch& launch) const {
    run_rounds(
        launch, [](const TransferArguments&, int64_t) {},
        [&](const TransferArguments& round, int64_t count) {
          functions_.store.launch(transfer_grid(count), round, stream_of(launch));
        });
  }

 private:
  InverseInBlocks(const sdk::Request& request, const FactorOperands& operands, PanelShape shape)
      : BlockedElimination(request, operands, shape, 0,
                           uses_gemm(operands.n) ? wide_steps : block_steps) {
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
  // The substitution and the update of a wide block, as trsm and gemm.
  void apply_by_gemm(const sdk::Request& request, Range steps) {
    const Range slots{0, steps.size()};
    const Block rows = pivot_rows().rows(slots);
    add_step(functions_.gather, steps, {}, steps.size());
    Triangular{Triangular::solves, triangle().rows(slots).columns(slots), Triangle::lower,
               Diagonal::unit}
        .add_to(sequence_, request, rows);
    sequence_.add_product(request, subtracts,
                          multipliers().rows(slots).columns({0, operands_.n}).transposed(), rows,
                          work());
  }

  // Takes a block's steps, and applies them to the block's own columns.
  void eliminate(Range block) {
    const int width = block.size() > block_steps      ? block_steps
                      : block.size() > update_columns ? update_columns
                                                      : panel_.width;
    const int64_t block_tiles = sdk::ceil_div(block.size(), update_columns);
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      if (steps.size() <= panel_.width) {
        add_panel(steps);
      } else {
        eliminate(steps);
      }
      if (steps.size() == block.size()) return;
      const int64_t tiles =
          width < update_columns ? 1 : block_tiles - sdk::ceil_div(steps.size(), update_columns);
      add_step(functions_.substitute, steps, block, tiles);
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
