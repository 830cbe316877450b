// solve and cholesky, and their _ex forms.
#include "cuda/factor/elimination.hpp"
#include "cuda/triangular/triangular.hpp"

namespace oprack::blas::cuda {
namespace {

// Whole systems in shared memory. Each strip of b has its own copy of a.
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
    arguments.b.point_at(launch.input(triangular_b));
    function_.launch(grid_, arguments, stream_of(launch));
  }

 private:
  static constexpr int least_strip = 16;

  explicit SmallSolve(const SolveProblem& problem)
      : planned_{
            EliminationOperands(problem), {problem.b, problem.batch, SolveProblem::b_operand}, {}} {
    const EliminationOperands& operands = planned_.operands;
    const int n = operands.n;
    const int64_t element_bytes = sdk::size_of(problem.a.dtype);
    Strips& strips = planned_.strips;
    strips.columns = n > 0 ? problem.r : 0;
    strips.width = static_cast<int>(
        std::min<int64_t>(strips.columns, element_bytes > 8 ? least_strip : leaf_order));
    strips.lanes = power_of_two_for(n, warp_size);
    const int pitch = odd_pitch(n + strips.width);
    const int64_t bytes = std::max(n, 1) * pitch * element_bytes;
    // Teams repeat the search for pivots, so there are only as many as would otherwise be idle.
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
  DeviceFunction<SystemArguments> function_;
  dim3 grid_;
};

// LU factors of a, with b carried along as further columns, and then substitution backwards.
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
      : BlockedElimination(request, EliminationOperands(problem), shape, checked_width(problem.r),
                           0),
        sides_{padded_order(operands_.n), padded_order(operands_.n) + static_cast<int>(problem.r)},
        b_(request, triangular_b, {problem.b, problem.batch, SolveProblem::b_operand}, problem.n,
           problem.r),
        out_(request, Block::in_output, operands_.out, problem.n, problem.r),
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

  // Takes a block's steps on its columns and those up to `end`. Swaps reach back to column `kept`,
  // as the part of L before it has served.
  void factor(const sdk::Request& request, Range block, int kept, int end) {
    const int width = block.size() > wide_steps ? wide_steps : panel_.width;
    for (int begin = block.begin; begin < block.end; begin += width) {
      const Range steps{begin, std::min(begin + width, block.end)};
      if (width == wide_steps) {
        factor(request, steps, begin, steps.end);
      } else {
        const Range swapped{kept, sides_.end};
        add_panel(steps, swapped, true);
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

// In place in out. A block of columns takes all that earlier ones owe it just before its own steps.
class Cholesky {
 public:
  explicit Cholesky(const sdk::Request& request)
      : operands_(CholeskyProblem(request)),
        a_(request, 0, operands_.a, operands_.n, operands_.n),
        out_(request, Block::in_output, operands_.out, operands_.n, operands_.n) {
    const Range all{0, operands_.n};
    if (all.size() <= leaf_order) {
      add_diagonal(a_);
      return;
    }
    add_lower_copy(a_);
    factor(request, all);
    add_diagonal(out_);
    // The products of wide blocks spill over the diagonal.
    if (all.size() > wide_steps) add_lower_copy(out_);
  }

  uint64_t workspace_bytes() const { return sequence_.workspace_bytes(); }
  void launch(const sdk::Launch& launch) const { sequence_.launch(launch); }

 private:
  void add_lower_copy(const Block& from) {
    sequence_.add(
        [this, from, update = MatrixUpdate(operands_.a.dtype)](const sdk::Launch& launch) {
          UpdateArguments copy = copy_of(from, out_, launch);
          copy.region = Region::lower;
          copy.clears_rest = true;
          copy.diagonal = NewDiagonal::real;
          update.launch(copy, stream_of(launch));
        });
  }

  void add_step(const DeviceFunction<CholeskyArguments>& function, const Block& from,
                const CholeskyArguments& planned, int64_t parts) {
    const dim3 grid = grid_of(blocks_for(operands_.batch, planned.count), parts);
    sequence_.add([=, this](const sdk::Launch& launch) {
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
    add_step(cholesky_diagonal(operands_.a.dtype, count * side * side, count * bytes), from,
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
        sequence_.add_product(request, subtracts, earlier.rows({begin, n}),
                              earlier.rows(steps).transposed().conjugated(),
                              columns.rows({begin, n}));
      }
      if (width == wide_steps) {
        factor(request, steps);
      } else if (steps.end < n) {
        add_step(cholesky_panel(operands_.a.dtype), out_, {{}, begin},
                 sdk::ceil_div(n - steps.end, panel_rows));
      }
    }
  }

  EliminationOperands operands_;
  Block a_, out_;
  Sequence sequence_;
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
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky", .name = "blocked", .in_place = "a");
OPRACK_KERNEL(Cholesky, .op = "blas.cholesky_ex", .name = "blocked", .in_place = "a");

}  // namespace oprack::blas::cuda
