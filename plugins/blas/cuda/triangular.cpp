// trmm and trsm, and trmv for small matrices.
#include "cuda/triangular.hpp"

#include <optional>

namespace oprack::blas::cuda {
namespace {

// One launch, from b to out, for a triangle of at most `leaf_order` rows.
class Leaf {
 public:
  // An upper triangle is a lower one, read from its end.
  Leaf(const Triangular& given, const Block& b, const Block& out)
      : a_(turned(given, turned(given, given.a).transposed()).transposed()),
        b_(turned(given, b)),
        out_(turned(given, out)) {
    const int n = static_cast<int>(a_.height());
    planned_.solves = given.action == Triangular::solves;
    planned_.is_unit = given.diagonal == Diagonal::unit;
    planned_.n = n;
    planned_.batch = out.matrices().batch_count();

    Strips& strips = planned_.strips;
    strips.columns = b.width();
    strips.lanes = power_of_two_for(n, warp_size);
    // A full strip beside the largest triangle of c128 would not fit every GPU's shared memory.
    const bool is_bulky = n > warp_size && b.matrices().dtype == OPRACK_C128;
    strips.teams = power_of_two_for(sdk::ceil_div(b.width(), team_columns),
                                    staging_threads / strips.lanes / (is_bulky ? 2 : 1));
    strips.width = static_cast<int>(std::min<int64_t>(b.width(), strips.teams * team_columns));
    const int64_t bytes =
        n * (odd_pitch(n) + odd_pitch(strips.width)) * sdk::size_of(b.matrices().dtype);
    const int64_t strip_count = sdk::ceil_div(b.width(), strips.width);
    strips.count = matrices_per_block(planned_.batch, bytes, strips.lanes * strips.teams);
    strips.a = {a_.matrices(), strips.count, n, n, odd_pitch(n)};
    strips.b = {b_.matrices(), strips.count, n, strips.width, odd_pitch(strips.width)};
    strips.out = {out_.matrices(), strips.count, n, strips.width, odd_pitch(strips.width)};
    function_ = triangular_leaf(b.matrices().dtype, strips.count * bytes);

    // Once the device is full, a block keeps its triangles for several strips.
    const int64_t blocks = blocks_for(planned_.batch, strips.count);
    grid_ = grid_of(
        blocks,
        std::min(strip_count, sdk::ceil_div(4 * int64_t{function_.resident_blocks()}, blocks)));
  }

  void operator()(const sdk::Launch& launch, const oprack_scalar& alpha = {1, 0, 0}) const {
    TriangularArguments arguments = planned_;
    arguments.alpha = alpha;
    arguments.a = a_.at(launch);
    arguments.b = b_.at(launch);
    arguments.out = out_.at(launch);
    function_.launch(grid_, arguments, stream_of(launch));
  }

 private:
  static Block turned(const Triangular& given, const Block& block) {
    return given.triangle == Triangle::upper ? block.upside_down() : block;
  }

  Block a_, b_, out_;
  TriangularArguments planned_;
  DeviceFunction<TriangularArguments> function_;
  dim3 grid_;
};

template <Triangular::Action action>
class TriangularKernel {
 public:
  explicit TriangularKernel(const sdk::Request& request)
      : TriangularKernel(request, TriangularProblem(request)) {}

  uint64_t workspace_bytes() const { return sequence_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    const oprack_scalar alpha = has_alpha_ ? launch.scalar(trmm_alpha) : oprack_scalar{1, 0, 0};
    if (only_leaf_ && !is_zero(alpha)) return (*only_leaf_)(launch, alpha);
    UpdateArguments copy = copy_of(b_, out_, launch);
    if (is_zero(alpha)) {
      copy.a.data = nullptr;
      return update_.launch(copy, stream_of(launch));
    }
    copy.beta = alpha;
    if (copy.a.data != copy.out.data || alpha.real != 1 || alpha.imag != 0)
      update_.launch(copy, stream_of(launch));
    sequence_.launch(launch);
  }

 private:
  TriangularKernel(const sdk::Request& request, const TriangularProblem& problem)
      : has_alpha_(problem.has_alpha),
        b_(request, triangular_b, {problem.b, problem.batch, TriangularProblem::b_operand},
           problem.m, problem.n),
        out_(request, Block::in_output,
             {problem.out, problem.batch, TriangularProblem::out_operand}, problem.m, problem.n),
        update_(problem.out.dtype) {
    const int m = checked_order(problem.m);
    const Triangular triangular{
        action,
        {request, triangular_a, {problem.a, problem.batch, TriangularProblem::a_operand}, m, m},
        problem.triangle,
        problem.diagonal};
    if (m <= leaf_order) {
      only_leaf_.emplace(triangular, b_, out_);
    } else {
      triangular.add_to(sequence_, request, out_);
    }
  }

  bool has_alpha_;
  Block b_, out_;
  MatrixUpdate update_;
  std::optional<Leaf> only_leaf_;
  Sequence sequence_;
};

using Product = TriangularKernel<Triangular::multiplies>;
using Solver = TriangularKernel<Triangular::solves>;

}  // namespace

void Triangular::add_to(Sequence& sequence, const sdk::Request& request, const Block& x) const {
  const int n = static_cast<int>(a.height());
  if (n <= leaf_order) return sequence.add(Leaf(*this, x, x));

  // Cuts at powers of two leave few shapes of product. The first rows do not depend on the second.
  const auto cut = static_cast<int>(std::bit_floor(static_cast<unsigned>(n - 1)));
  Range first{0, cut}, second{cut, n};
  if (triangle == Triangle::upper) std::swap(first, second);
  const auto add_part = [&](Range part) {
    Triangular{action, a.rows(part).columns(part), triangle, diagonal}.add_to(sequence, request,
                                                                              x.rows(part));
  };
  add_part(action == solves ? first : second);
  sequence.add_product(request, action == solves ? -1 : 1, a.rows(second).columns(first),
                       x.rows(first), x.rows(second));
  add_part(action == solves ? second : first);
}

OPRACK_KERNEL(Product, .op = "blas.trmv", .name = "blocked", .in_place_inputs = 1 << triangular_b);
OPRACK_KERNEL(Product, .op = "blas.trmm", .name = "blocked", .in_place_inputs = 1 << triangular_b);
OPRACK_KERNEL(Solver, .op = "blas.trsm", .name = "blocked", .in_place_inputs = 1 << triangular_b);

}  // namespace oprack::blas::cuda
