// The general Cholesky kernel. It factors the transpose of a as U^H U, which makes U the transpose
// of L, because vectors can then run along rows in both the solutions and the updates.
#include "cpu/triangular/blocking.hpp"

namespace oprack::blas {
namespace {

// Updates near the diagonal go by this many rows, and so reach this far into the lower triangle.
constexpr int64_t stair_rows = 24;

template <class T>
struct CholeskyFactor {
  View<T> matrix;
  int32_t info = 0;

  Rows<T> rows(int64_t top, Span columns) const {
    return {&matrix(top, columns.begin), matrix.row_stride, columns.size()};
  }
  // Of the part that begins here.
  View<T> adjoint(int64_t row, int64_t column) const {
    return {&matrix(row, column), 1, matrix.row_stride, is_complex<T>};
  }

  // Completes the rows of the factored block `done` in these columns, and packs them.
  void solve(Span done, Span columns, const Panels<T>& packed) const {
    sweep_block<T>(Sweep::solve, {adjoint(done.begin, done.begin), true, false}, done.size(),
                   rows(done.begin, columns), packed);
  }

  // Takes their products from the later rows of these columns.
  void update(Span done, Span columns, const Panels<T>& packed) const {
    add_block<T>(-1, adjoint(done.begin, done.end), columns.begin - done.end, done.size(), packed,
                 rows(done.end, columns));
    for (int64_t i = columns.begin; i < columns.end; i += stair_rows) {
      const int64_t skipped = (i - columns.begin) / panel_width<T> * panel_width<T>;
      add_block<T>(-1, adjoint(done.begin, i), std::min(stair_rows, columns.end - i), done.size(),
                   packed.from(0, skipped), rows(i, {columns.begin + skipped, columns.end}));
    }
  }

  void factor_elements(Span own) {
    for (int64_t k = own.begin; k < own.end; ++k) {
      T* const row = &matrix(k, 0);
      const real_t<T> pivot = reals(row + k)[0], root = std::sqrt(pivot), scale = 1 / root;
      if (!(pivot > 0) && info == 0) info = static_cast<int32_t>(k + 1);
      row[k] = sdk::element_cast<T>(root);
      for (int64_t j = (k + 1) * parts<T>; j < own.end * parts<T>; ++j) reals(row)[j] *= scale;
      for (int64_t i = k + 1; i < own.end; ++i) {
        T* const later = &matrix(i, 0);
        const T factor = conjugated(row[i]);
        for (int64_t j = i; j < own.end; ++j) later[j] = plus(later[j], times(factor, row[j]), -1);
      }
    }
  }

  // A block on the diagonal.
  void factor(Span own, const Panels<T>& packed) {
    if (own.size() <= strip_rows) return factor_elements(own);
    const int64_t middle = own.begin + round_up(own.size() / 2, strip_rows);
    const Span first{own.begin, middle}, second{middle, own.end};
    factor(first, packed);
    solve(first, second, packed);
    update(first, second, packed);
    factor(second, packed);
  }
};

template <class T>
class BlockedCholesky {
 public:
  explicit BlockedCholesky(const sdk::Request& request)
      : problem_(request),
        blocking_(request.host(), problem_.batch.count(), problem_.n, problem_.n,
                  std::pow(static_cast<double>(problem_.n), 3) / 6),
        schedule_(request.host()) {
    const int64_t n = problem_.n;
    ScratchLayout scratch;
    scratch.add<T>(n * padded_stride<T>(n));
    packed_offset_ = scratch.add<T>(panels_size<T>(std::min(n, blocking_.block), n));
    schedule_ = blocking_.team.schedule(problem_.batch.count(), blocking_.cost, scratch.bytes());
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t index, char* scratch) {
      const auto& p = problem_;
      const auto a = view_of<T>(launch.input(0), p.a, p.batch.offset(p.a_operand, index));
      const auto out = view_of<T>(launch.output(), p.out, p.batch.offset(p.out_operand, index));
      CholeskyFactor<T> work{{array_at<T>(scratch, 0), padded_stride<T>(p.n)}};
      const View<T>& u = work.matrix;
      blocking_.team.run_pieces({0, p.n}, blocking_.band, [&](Span rows, int /*worker*/) {
        // What updates reach of the lower triangle is never used, but should not be slow garbage.
        for (int64_t i = rows.begin; i < rows.end; ++i) {
          std::fill(&u(i, std::max<int64_t>(rows.begin - stair_rows - panel_width<T>, 0)),
                    &u(i, rows.begin), T{});
        }
        gather<T>(a.transposed().from(rows.begin, rows.begin).untyped(), rows.size(),
                  p.n - rows.begin, {&u(rows.begin, rows.begin), u.row_stride});
      });
      factor(work, array_at<T>(scratch, packed_offset_));
      blocking_.team.run_pieces({0, p.n}, blocking_.band, [&](Span rows, int /*worker*/) {
        for (int64_t i = rows.begin; i < rows.end; ++i) std::fill_n(&u(i, 0), i, T{});
        put(&u(rows.begin, 0), u.row_stride, rows.size(), p.n,
            out.transposed().from(rows.begin, 0));
      });
      report_info(p, launch, index, work.info);
    });
  }

 private:
  // The first task of each update goes on to factor the next block. The others start from the
  // right, where the columns are longest.
  void factor(CholeskyFactor<T>& work, T* scratch) const {
    const int64_t n = problem_.n, block = blocking_.block, chunk = blocking_.chunk;
    const Panels<T> packed = panels_at(scratch, std::min(n, block));
    work.factor({0, std::min(block, n)}, packed);
    for (int64_t j = block; j < n; j += block) {
      const Span done{j - block, j};
      blocking_.team.run_pieces({j, n}, chunk, [&](Span columns, int /*worker*/) {
        work.solve(done, columns, packed.from(0, columns.begin - j));
      });
      const int64_t chunks = ceil_div(n - j, chunk);
      blocking_.team.run(chunks, [&](int64_t task, int /*worker*/) {
        const int64_t left = (chunks - task) % chunks * chunk;
        work.update(done, {j + left, std::min(j + left + chunk, n)}, packed.from(0, left));
        if (task == 0) work.factor({j, std::min(j + block, n)}, packed);
      });
    }
  }

  CholeskyProblem problem_;
  Blocking<T> blocking_;
  int64_t packed_offset_;
  Schedule schedule_;
};

}  // namespace

OPRACK_SOLVER_KERNEL(ForComputeType<BlockedCholesky>, "blas.cholesky", .name = "blocked",
                     .in_place_inputs = 1);

}  // namespace oprack::blas
