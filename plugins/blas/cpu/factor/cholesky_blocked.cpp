// The general Cholesky kernel: blocked and right-looking, with recursive diagonal blocks.
//
// It factors the transpose of a as U^H U, which makes U the transpose of L. In that form the
// vectors run along rows, in both the triangular solves and the updates.
#include "cpu/factor/blocking.hpp"
#include "cpu/factor/pivots.hpp"

namespace oprack::blas {
namespace {

// Near the diagonal, an update takes this many rows at a time, and so reaches this far into the
// lower triangle.
constexpr int64_t stair_rows = 24;
constexpr int64_t band_rows = 32;  // rows that are copied in or out together

template <class T>
struct CholeskyFactor {
  View<T> input;
  Slabs<T> matrix;
  int32_t info = 0;

  // The conjugate transpose of the submatrix that begins here.
  View<T> adjoint(int64_t row, int64_t column) const {
    const View<T> corner = matrix.from(row, column);
    return {corner.data, 1, corner.row_stride, is_complex<T>};
  }

  // Solves for the rows of U that belong to the factored block `done`, in these columns, and packs
  // them.
  void solve(Span done, Span columns, const Panels<T>& packed) const {
    sweep_block<T>(Sweep::solve, {adjoint(done.begin, done.begin), true, false}, done.size(),
                   matrix.rows(done.begin, columns), packed);
  }

  // The trailing update: subtracts the products of those rows of U from the later rows of these
  // columns.
  void update(Span done, Span columns, const Panels<T>& packed) const {
    for (int64_t slab = matrix.index_of(done.end); slab <= matrix.index_of(columns.begin); ++slab) {
      const Span above = matrix.part(slab, {done.end, columns.begin});
      add_block<T>(-1, adjoint(done.begin, above.begin), above.size(), done.size(), packed,
                   matrix.rows(above.begin, columns));
    }
    for (int64_t i = columns.begin; i < columns.end; i += stair_rows) {
      const int64_t skipped = (i - columns.begin) / panel_width<T> * panel_width<T>;
      add_block<T>(-1, adjoint(done.begin, i), std::min(stair_rows, columns.end - i), done.size(),
                   packed.from(0, skipped), matrix.rows(i, {columns.begin + skipped, columns.end}));
    }
  }

  void factor_elements(Span own) {
    const View<T> corner = matrix.from(own.begin, own.begin);
    const int64_t size = own.size();
    for (int64_t k = 0; k < size; ++k) {
      T* const row = &corner(k, 0);
      const real_t<T> pivot = reals(row + k)[0], root = std::sqrt(pivot), scale = 1 / root;
      const real_t<T> given = reals(&input(own.begin + k, own.begin + k))[0];
      if (info == 0 && !is_positive_pivot<T>(pivot, given)) {
        info = static_cast<int32_t>(own.begin + k + 1);
      }
      row[k] = sdk::element_cast<T>(root);
      for (int64_t j = (k + 1) * parts<T>; j < size * parts<T>; ++j) reals(row)[j] *= scale;
      for (int64_t i = k + 1; i < size; ++i) {
        T* const later = &corner(i, 0);
        const T factor = conjugated(row[i]);
        for (int64_t j = i; j < size; ++j) later[j] = plus(later[j], times(factor, row[j]), -1);
      }
    }
  }

  // Factors a diagonal block by halving it.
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
                  std::pow(static_cast<double>(problem_.n), 3) / 6, 2),
        slabs_(problem_.n, problem_.n, blocking_.block, blocking_.team),
        schedule_(request.host()) {
    const int64_t n = problem_.n;
    sdk::WorkspaceLayout scratch(line_bytes);
    scratch.add<T>(slabs_.size());
    packed_size_ = panels_size<T>(std::min(n, blocking_.block), blocking_.chunk);
    packed_offset_ = scratch.add<T>(packed_size_ * ceil_div(n, blocking_.chunk));
    schedule_ = Schedule(blocking_.team, problem_.batch.count(), blocking_.cost, scratch.bytes());
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t index, char* scratch) {
      const auto& p = problem_;
      const auto a = view_of<T>(launch.input(p.a_input), p.a, p.batch.offset(p.a_operand, index));
      const auto out = view_of<T>(launch.output(), p.out, p.batch.offset(p.out_operand, index));
      CholeskyFactor<T> work{a, slabs_.in(array_at<T>(scratch, 0))};
      slabs_.share(blocking_.team, {0, p.n}, [&](Span columns, int /*worker*/) {
        copy_in(a.transposed(), columns, work.matrix.from(0, columns.begin));
      });
      factor(work, array_at<T>(scratch, packed_offset_));
      slabs_.share(blocking_.team, {0, p.n}, [&](Span columns, int /*worker*/) {
        copy_out(work.matrix.from(0, columns.begin), columns, out.transposed());
      });
      report_info(p, launch, index, work.info);
    });
  }

 private:
  // Copies the upper triangle's part of `columns` to `slab`, which begins at the first of them.
  void copy_in(const View<T>& a, Span columns, const View<T>& slab) const {
    for_pieces({0, columns.end}, band_rows, [&](Span rows) {
      const int64_t left = std::max<int64_t>(rows.begin - columns.begin, 0);
      // Updates spill into the lower triangle. Those results are unused, but garbage there could be
      // subnormal, and so slow.
      const int64_t reached = std::max<int64_t>(left - stair_rows - panel_width<T>, 0);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        std::fill(&slab(i, reached), &slab(i, left), T{});
      }
      gather<T>(a.from(rows.begin, columns.begin + left).untyped(), rows.size(),
                columns.size() - left, {&slab(rows.begin, left), slab.row_stride});
    });
  }

  void copy_out(const View<T>& slab, Span columns, const View<T>& out) const {
    for_pieces({0, problem_.n}, band_rows, [&](Span rows) {
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        std::fill_n(&slab(i, 0), std::clamp<int64_t>(i - columns.begin, 0, columns.size()), T{});
      }
      put(&slab(rows.begin, 0), slab.row_stride, rows.size(), columns.size(),
          out.from(rows.begin, columns.begin));
    });
  }

  // Lookahead: in each round, the task that updates the next block goes straight on to factor it.
  void factor(CholeskyFactor<T>& work, T* scratch) const {
    const int64_t n = problem_.n, block = blocking_.block, chunk = blocking_.chunk;
    const auto packed = [&](int64_t column) {
      return panels_at(scratch + column / chunk * packed_size_, std::min(n, block));
    };
    work.factor({0, std::min(block, n)}, packed(0));
    for (int64_t j = block; j < n; j += block) {
      const Span done{j - block, j};
      slabs_.share(blocking_.team, {j, n}, j, [&](Span columns, int /*worker*/) {
        for_pieces(columns, chunk, [&](Span own) { work.solve(done, own, packed(own.begin)); });
      });
      slabs_.share(blocking_.team, {j, n}, j, [&](Span columns, int /*worker*/) {
        for_pieces(columns, chunk, [&](Span own) { work.update(done, own, packed(own.begin)); });
        if (columns.contains(j)) work.factor({j, std::min(j + block, n)}, packed(j));
      });
    }
  }

  CholeskyProblem problem_;
  Blocking<T> blocking_;
  Slabs<T> slabs_;
  int64_t packed_size_;  // packed elements for each chunk of columns
  int64_t packed_offset_;
  Schedule schedule_;
};

}  // namespace

OPRACK_SOLVER_KERNEL(ForComputeType<BlockedCholesky>, "blas.cholesky", .name = "blocked",
                     .in_place = "a");

}  // namespace oprack::blas
