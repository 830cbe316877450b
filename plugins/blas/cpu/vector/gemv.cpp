// The general gemv kernel, and a kernel that calls gemm when one matrix multiplies many vectors.
#include "cpu/vector/products.hpp"
#include "oprack/sdk/nested.hpp"

namespace oprack::blas {
namespace {

// Threads take bands of rows. If there are too few rows, a team shares the columns of each band.
template <class T>
class BandedGemv {
 public:
  explicit BandedGemv(const sdk::Request& request)
      : problem_(request), team_(request.host()), schedule_(request.host()) {
    const auto& p = problem_;
    const int64_t count = p.batch.count(), threads = request.host().thread_count();
    const double cost = cost_of_reading<T>(p.m + 4, p.n + 16);
    // Dense columns are read fast only in long stretches, which calls for tall bands.
    const int64_t unit = std::abs(p.a.row_stride) < std::abs(p.a.column_stride) ? cached / 4 : 8;
    const int64_t wanted = affordable_tasks(cost, ceil_div(threads, count));
    const bool splits_rows = p.m >= wanted * unit;
    const int64_t round = splits_rows ? wanted : 1;
    // The sums, the sums of one block and a copy of a strided x fit Schedule::stack_bytes together.
    block_ = p.x_stride == 1 ? cached : cached / 4;
    const int64_t tallest = p.n > block_ ? cached * 5 / 8 : cached;
    band_ = piece_length(p.m, round_up(ceil_div(p.m, tallest), round), 8);
    bands_ = ceil_div(p.m, band_);
    const double band_cost = cost / static_cast<double>(bands_);
    // Under a low workspace limit the team shrinks, until its scratch memory fits the stack.
    int64_t most_threads = splits_rows ? 1 : threads;
    do {
      team_ = team_for(request.host(), count * bands_, band_cost, most_threads);
      share_ = piece_length(p.n, team_.size(), line_bytes);
      sdk::WorkspaceLayout scratch(line_bytes);
      scratch.add<T>(band_);
      terms_offset_ = scratch.add<T>(share_ > block_ ? band_ : 0);
      x_offset_ = scratch.add<T>(p.x_stride == 1 ? 0 : std::min(share_, block_));
      share_bytes_ = scratch.bytes();
      schedule_ = Schedule(team_, count * bands_, band_cost, team_.size() * share_bytes_);
      most_threads = team_.size() / 2;
    } while (most_threads > 0 && workspace_bytes() > request.workspace_limit());
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    const auto& p = problem_;
    const T alpha = scalar_as<T>(launch.scalar(p.alpha_scalar));
    const T beta = scalar_as<T>(launch.scalar(p.beta_scalar));
    const int64_t shares = is_zero(alpha) ? 0 : ceil_div(p.n, share_);
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      const int64_t index = bands_ == 1 ? item : item / bands_;
      const int64_t top = (item - index * bands_) * band_, rows = std::min(band_, p.m - top);
      T* const sums = array_at<T>(scratch, 0);
      team_.run(shares, [&](int64_t share, int /*worker*/) {
        const auto a = view_of<T>(launch.input(p.a_input), p.a, p.batch.offset(p.a_operand, index));
        const T* x = launch.input<T>(p.x_input) + p.batch.offset(p.x_operand, index);
        sum_columns(a.from(top, 0), rows, {share * share_, std::min((share + 1) * share_, p.n)}, x,
                    scratch + share * share_bytes_);
      });
      for (int64_t share = 1; share < shares; ++share) {
        add(array_at<T>(scratch, share * share_bytes_), rows, sums);
      }

      T* const out = launch.output<T>() + p.batch.offset(p.out_operand, index);
      const int64_t y_offset = p.batch.offset(p.y_operand, index);
      for (int64_t i = top; i < top + rows; ++i) {
        const T product = shares > 0 ? scaled(alpha, sums[i - top]) : T{};
        out[i * p.out_stride] =
            is_zero(beta)
                ? product
                : plus(product,
                       scaled(beta, launch.input<T>(p.y_input)[y_offset + i * p.y_stride]));
      }
    });
  }

 private:
  // This many elements of each vector stay in the level 1 cache.
  static constexpr int64_t cached = (16 << 10) / sizeof(T);

  static T scaled(T scalar, T x) { return is_one(scalar) ? x : times(scalar, x); }

  static void add(const T* terms, int64_t count, T* sums) {
    for (int64_t i = 0; i < count; i += lanes<T>) {
      store_vec(sums + i, load_vec(sums + i) + load_vec(terms + i));
    }
  }

  static void clear(T* sums, int64_t count) {
    for (int64_t i = 0; i < count; i += lanes<T>) store_vec(sums + i, Vec<T>{});
  }

  // Leaves the sums at the start of `scratch`. Each block of columns is summed separately, which
  // keeps a long sum accurate.
  void sum_columns(const View<T>& a, int64_t rows, Span columns, const T* x, char* scratch) const {
    T *const sums = array_at<T>(scratch, 0), *const terms = array_at<T>(scratch, terms_offset_);
    T* const buffer = array_at<T>(scratch, x_offset_);
    for (int64_t j = columns.begin; j < columns.end; j += block_) {
      const int64_t width = std::min(block_, columns.end - j), stride = problem_.x_stride;
      T* const target = j == columns.begin ? sums : terms;
      clear(target, rows);
      accumulate_product(a.from(0, j), rows, width,
                         packed_elements(x + j * stride, stride, width, buffer), target);
      if (target != sums) add(terms, rows, sums);
    }
  }

  GemvProblem problem_;
  int64_t band_, bands_;  // rows in one item of work, and items in one matrix
  int64_t share_;         // columns for each thread of the team
  int64_t block_;         // columns that are summed together
  int64_t share_bytes_, terms_offset_, x_offset_;  // the scratch memory of one share
  Team team_;
  Schedule schedule_;
};

// Views the batch of vectors as the columns of one matrix.
class GemvAsGemm {
 public:
  static void supports(const sdk::Request& request) {
    constexpr int64_t least = 4;
    const sdk::Loop batch = GemvProblem(request).batch;
    if (batch.rank != 1 || batch.count() < least || batch.strides[GemvProblem::a_operand][0] != 0) {
      sdk::unsupported("it needs one matrix for at least ", least, " evenly spaced vectors");
    }
  }

  explicit GemvAsGemm(const sdk::Request& request)
      : problem_(request), gemm_(plan(request, problem_)) {}

  uint64_t workspace_bytes() const { return gemm_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    const auto& p = problem_;
    // Both operators take alpha and then beta, so the scalars pass straight through.
    gemm_.launch(launch,
                 {launch.input(p.a_input), launch.input(p.x_input), launch.input(p.y_input)},
                 {launch.output()}, launch.workspace(), launch.raw().scalars);
  }

 private:
  static sdk::NestedPlan plan(const sdk::Request& request, const GemvProblem& p) {
    const auto matrix = [&](int64_t rows, int64_t columns, int64_t down, int64_t across) {
      sdk::Layout layout = sdk::packed_layout(p.a.dtype, std::array{rows, columns});
      layout.alignment = sdk::size_of(sdk::real_dtype(p.a.dtype));
      layout.strides[0] = down;
      layout.strides[1] = across;
      return layout;
    };
    const auto vectors = [&](int64_t length, int64_t stride, int operand) {
      return matrix(length, p.batch.count(), stride, p.batch.strides[operand][0]);
    };
    const sdk::Layout a = matrix(p.n, p.m, p.a.column_stride, p.a.row_stride);
    const sdk::Layout x = vectors(p.n, p.x_stride, p.x_operand);
    const sdk::Layout y = vectors(p.m, p.y_stride, p.y_operand);
    const sdk::Layout out = vectors(p.m, p.out_stride, p.out_operand);
    return {request,
            "blas.gemm",
            {&a, &x, request.has_input("y") ? &y : nullptr},
            {&out},
            {sdk::attribute("trans_a", p.a.conjugate ? "C" : "T")}};
  }

  GemvProblem problem_;
  sdk::NestedPlan gemm_;
};

}  // namespace

OPRACK_KERNEL(ForComputeType<BandedGemv>, .op = "blas.gemv", .name = "banded", .in_place = "y");
OPRACK_KERNEL(GemvAsGemm, .op = "blas.gemv", .name = "gemm", .priority = 2, .in_place = "y");

}  // namespace oprack::blas
