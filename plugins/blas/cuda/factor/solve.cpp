// solve and solve_ex, by LU factorisation with partial pivoting and back substitution.
#include "cuda/factor/blocked.hpp"
#include "cuda/factor/kernels.hpp"
#include "cuda/triangular/triangular.hpp"
#include "cuda/vector/block_copy.hpp"

namespace oprack::blas::cuda {
namespace {

// Solves whole systems in shared memory. Each strip of b factors its own copy of a.
class SmallSolve {
 public:
  static void supports(const sdk::Request& request) {
    const SolveProblem problem(request);
    if (problem.n > leaf_order) sdk::unsupported("n is above ", leaf_order);
    if (problem.n > 0 && problem.r > max_grid_yz * least_strip)
      sdk::unsupported("b does not fit in its grid");
  }

  explicit SmallSolve(const sdk::Request& request) : SmallSolve(SolveProblem(request)) {}

  void launch(const sdk::Launch& launch) const {
    SystemArguments arguments = planned_;
    arguments.operands = planned_.operands.bind(launch);
    arguments.b.point_at(launch.input(b_input_));
    function_.launch(grid_, arguments, stream_of(launch));
  }

 private:
  static constexpr int least_strip = 16;

  explicit SmallSolve(const SolveProblem& problem)
      : planned_{FactorOperands(problem), {problem.b, problem.batch, SolveProblem::b_operand}, {}},
        b_input_(problem.b_input) {
    const FactorOperands& operands = planned_.operands;
    const int n = operands.n;
    const int64_t element_bytes = sdk::size_of(problem.a.dtype);
    Strips& strips = planned_.strips;
    strips.columns = n > 0 ? problem.r : 0;
    strips.width = static_cast<int>(
        std::min<int64_t>(strips.columns, element_bytes > 8 ? least_strip : leaf_order));
    strips.lanes = power_of_two_for(n, warp_size);
    const int pitch = odd_pitch(n + strips.width);
    const int64_t bytes =
        std::max(n, 1) * (pitch * element_bytes + n * int64_t{sizeof(PackedNoise)});
    // Every team repeats the pivot search, so only threads that would be idle form extra teams.
    strips.count = matrices_per_block(operands.batch, bytes, strips.lanes);
    strips.teams = static_cast<int>(std::bit_floor(
        static_cast<unsigned>(std::min(staging_threads / (strips.count * strips.lanes), 8))));

    strips.a = {operands.a, strips.count, n, n, pitch};
    strips.b = {planned_.b, strips.count, n, strips.width, pitch};
    strips.out = {operands.out, strips.count, n, strips.width, pitch};
    const auto threads =
        static_cast<int>(sdk::round_up(strips.count * strips.teams * strips.lanes, warp_size));
    function_ = small_system(problem.a.dtype, threads, strips.count * bytes);

    const int64_t blocks = blocks_for(operands.batch, strips.count);
    grid_ = grid_of(blocks, strips.width > 0 ? sdk::ceil_div(strips.columns, strips.width) : 1);
  }

  SystemArguments planned_;
  int b_input_;
  DeviceFunction<SystemArguments> function_;
  dim3 grid_;
};

// Right-looking blocked LU of the augmented matrix [a b], and then back substitution.
class BlockedSolve : public BlockedElimination {
 public:
  explicit BlockedSolve(const sdk::Request& request, PanelShape shape = PanelShape::wide)
      : BlockedSolve(request, SolveProblem(request), shape) {}

  void launch(const sdk::Launch& launch) const {
    const auto move = [&](const Block& from, const Block& to, int64_t from_first, int64_t to_first,
                          int64_t count) {
      UpdateArguments copy = copy_of(from, to, launch);
      copy.batch = count;
      copy.a_first = from_first;
      copy.out_first = to_first;
      update_.launch(copy, stream_of(launch));
    };
    run_rounds(
        launch,
        [&](const TransferArguments& round, int64_t count) {
          move(b_, x_, round.first_matrix, 0, count);
        },
        [&](const TransferArguments& round, int64_t count) {
          move(x_, out_, 0, round.first_matrix, count);
        });
  }

 private:
  BlockedSolve(const sdk::Request& request, const SolveProblem& problem, PanelShape shape)
      : BlockedElimination(request, FactorOperands(problem), shape, checked_width(problem.r), 0),
        sides_{padded_order(operands_.n), padded_order(operands_.n) + static_cast<int>(problem.r)},
        b_(Block::input(request, problem.b_input,
                        {problem.b, problem.batch, SolveProblem::b_operand}, problem.n, problem.r)),
        out_(Block::output(request, operands_.out, problem.n, problem.r)),
        x_(work().columns(sides_)),
        update_(dtype_) {
    const Range all{0, operands_.n};
    factor(request, all, 0, sides_.end);
    if (problem.r == 0) return;
    Triangular{Triangular::solves, work().columns(all), Triangle::upper, Diagonal::stored}.add_to(
        sequence_, request, x_);
  }

  static int checked_width(int64_t r) {
    if (r > 1 << 30) sdk::unsupported("b has ", r, " columns, but the limit is 2^30");
    return static_cast<int>(r);
  }

  // Factors a block of columns, and applies its steps to the columns up to `end`. Row swaps reach
  // back only to column `kept`, because the part of L before that column is not used again.
  void factor(const sdk::Request& request, Range block, int kept, int end) {
    const int width = block.size() > wide_steps ? wide_steps : panel_.width;
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      if (width == wide_steps) {
        factor(request, steps, begin, steps.end);
      } else {
        const Range swapped{kept, sides_.end};
        add_panel(steps);
        add_step(functions_.swap, steps, swapped, sdk::ceil_div(swapped.size(), update_columns));
      }
      const Range right{steps.end, end}, below{steps.end, operands_.n};
      if (right.size() == 0) continue;
      const Block l = work().columns(steps), rest = work().columns(right);
      Triangular{Triangular::solves, l.rows(steps), Triangle::lower, Diagonal::unit}.add_to(
          sequence_, request, rest.rows(steps));
      if (below.size() > 0)
        sequence_.add_product(request, subtracts, l.rows(below), rest.rows(steps),
                              rest.rows(below));
    }
  }

  Range sides_;  // the columns of b in the workspace
  Block b_, out_, x_;
  MatrixUpdate update_;
};

}  // namespace

OPRACK_KERNEL(SmallSolve, .op = "blas.solve", .name = "small", .priority = 10, .in_place = "b");
OPRACK_KERNEL(SmallSolve, .op = "blas.solve_ex", .name = "small", .priority = 10, .in_place = "b");
OPRACK_KERNEL(BlockedSolve, .op = "blas.solve", .name = "blocked", .in_place = "b");
OPRACK_KERNEL(BlockedSolve, .op = "blas.solve_ex", .name = "blocked", .in_place = "b");
OPRACK_KERNEL(WithNarrowPanels<BlockedSolve>, .op = "blas.solve", .name = "narrow", .priority = -10,
              .in_place = "b");
OPRACK_KERNEL(WithNarrowPanels<BlockedSolve>, .op = "blas.solve_ex", .name = "narrow",
              .priority = -10, .in_place = "b");

}  // namespace oprack::blas::cuda
