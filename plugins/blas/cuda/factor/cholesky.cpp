// cholesky and cholesky_ex. The factorisation is left-looking and works in place in out, so it
// needs no workspace: gemm applies the updates from all earlier columns to a block of columns just
// before that block is factored.
#include "cuda/factor/kernels.hpp"

#include "cuda/vector/block_copy.hpp"

namespace oprack::blas::cuda {
namespace {

// The outer level of blocking. Each of its blocks is factored in panels of `leaf_order` columns.
constexpr int wide_steps = 256;

class Cholesky : public BlockSequence {
 public:
  explicit Cholesky(const sdk::Request& request)
      : operands_(CholeskyProblem(request)),
        a_(Block::input(request, operands_.a_input, operands_.a, operands_.n, operands_.n)),
        out_(Block::output(request, operands_.out, operands_.n, operands_.n)) {
    const Range all{0, operands_.n};
    if (all.size() <= leaf_order) {
      add_diagonal(a_);
      return;
    }
    add_lower_copy(a_);
    factor(request, all);
    add_diagonal(out_);
    // The updates of wide blocks also write above the diagonal, so clear that triangle again.
    if (all.size() > wide_steps) add_lower_copy(out_);
  }

 private:
  void add_lower_copy(const Block& from) {
    add_step(
        [this, from, update = MatrixUpdate(operands_.a.dtype)](const sdk::Launch& launch, char*) {
          UpdateArguments copy = copy_of(from, out_, launch);
          copy.region = Region::lower;
          copy.clears_rest = true;
          copy.diagonal = NewDiagonal::real;
          update.launch(copy, stream_of(launch));
        });
  }

  void add_launch(const DeviceFunction<CholeskyArguments>& function, const Block& from,
                  const CholeskyArguments& planned, int64_t parts) {
    const dim3 grid = grid_of(blocks_for(operands_.batch, planned.count), parts);
    add_step([=, this](const sdk::Launch& launch, char*) {
      CholeskyArguments arguments = planned;
      arguments.operands = operands_.bind(launch);
      arguments.operands.a = from.at(launch);
      function.launch(grid, arguments, stream_of(launch));
    });
  }

  void add_diagonal(const Block& from) {
    const int n = std::max(operands_.n, 1);
    const auto side = static_cast<int>(sdk::ceil_div(std::min(n, leaf_order), cholesky_square));
    const int64_t bytes = odd_pitch(2 * cholesky_square * side) * sdk::size_of(operands_.a.dtype);
    const int count = matrices_per_block(operands_.batch, bytes, side * side);
    add_launch(cholesky_diagonal(operands_.a.dtype, count * side * side, count * bytes), from,
               {{}, 0, Divisor(side), count}, sdk::ceil_div(n, leaf_order));
  }

  void factor(const sdk::Request& request, Range block) {
    const int n = operands_.n;
    const int width = block.size() > wide_steps ? wide_steps : leaf_order;
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      const Block columns = out_.columns(steps);
      if (begin > block.begin) {
        const Block earlier = out_.columns({block.begin, begin});
        add_product(request, subtracts, earlier.rows({begin, n}),
                    earlier.rows(steps).transposed().conjugated(), columns.rows({begin, n}));
      }
      if (width == wide_steps) {
        factor(request, steps);
      } else if (steps.end < n) {
        add_launch(cholesky_panel(operands_.a.dtype), out_, {{}, begin},
                   sdk::ceil_div(n - steps.end, panel_rows));
      }
    }
  }

  FactorOperands operands_;
  Block a_, out_;
};

}  // namespace

OPRACK_KERNEL(Cholesky, .op = "blas.cholesky", .name = "blocked", .in_place = "a");
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky_ex", .name = "blocked", .in_place = "a");

}  // namespace oprack::blas::cuda
