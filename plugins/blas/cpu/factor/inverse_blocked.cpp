// The general inverse kernel: blocked Gauss-Jordan elimination with partial pivoting.
//
// Blocks of columns are made of strips, and a strip is eliminated one column at a time. An
// eliminated strip or block, whose diagonal block was L U, holds these parts:
//
//   above the diagonal block   the negated multipliers, M
//   on it                      inv(U) in the upper triangle, and inv(L) below the diagonal
//   below it                   the negated multipliers times inv(L), N
//
// With R for the pivot rows of some other columns, and W = inv(L) R, the update of those columns
// adds M W above, replaces R by inv(U) W, and adds N R below. Using R for the rows below makes a
// repeated row cancel exactly. Once a block has updated all the others, its own M and inv(U) are
// multiplied by inv(L), which completes its elimination.
#include "cpu/factor/elimination.hpp"
#include "cpu/factor/row_swaps.hpp"
#include "cpu/factor/slabs.hpp"

namespace oprack::blas {
namespace {

// A strip is a whole number of vectors wide, so that writing it back leaves the next strip alone.
template <class T>
constexpr int64_t strip_width = std::max(2 * lanes<T>, 8);

// The state of one matrix during its inversion.
template <class T>
struct Elimination {
  using Real = real_t<T>;
  using V = Vec<T>;
  static constexpr int64_t group = lanes<Real>;  // rows in one Split

  int64_t n;
  Slabs<T> matrix;
  RowSwaps<T> swaps;
  Split<T>* strip;  // the current strip, transposed: indexed by group of rows, then by column
  bool is_cached;   // whether the matrix fits the level 2 cache

  bool is_one_strip() const { return n <= strip_width<T>; }

  // The first row from `row` down that holds the largest element of a column of the strip.
  int64_t largest_row(int64_t width, int64_t column, int64_t row) const {
    const V start = broadcast(static_cast<Real>(row));
    PivotSearch<T> search{start};
    V rows = lane_numbers<Real>() + static_cast<Real>(row - row % group);
    for (int64_t g = row / group; g * group < n; ++g, rows += static_cast<Real>(group)) {
      search.offer(rows >= start ? strip[g * width + column].magnitude() : V{}, rows);
    }
    const V largest = reduce(search.magnitude, [](V x, V y) { return larger(x, y); });
    const V candidates = search.magnitude == largest ? search.row : rows;
    return static_cast<int64_t>(reduce(candidates, [](V x, V y) { return x < y ? x : y; })[0]);
  }

  // Eliminates column k of the strip, whose diagonal element is in `row`.
  void eliminate_column(int64_t width, int64_t k, int64_t row) {
    const auto group_of = [&](int64_t i) { return strip + i / group * width; };
    const int64_t pivot = swaps.choose(
        row, [&] { return largest_row(width, k, row); },
        [&](int64_t i) { return group_of(i)[k].lane(i % group); },
        [&](int64_t i) { group_of(i)[k].set_lane(i % group, T{}); });
    Split<T>*const home = group_of(row), *const away = group_of(pivot);
    Split<T> pivot_row[strip_width<T>];
    for (int64_t j = 0; j < width; ++j) {
      pivot_row[j].set(Split<T>::all(away[j].lane(pivot % group)));
      away[j].set_lane(pivot % group, home[j].lane(row % group));
    }

    // The rows on and above the diagonal keep inv(U) and inv(L) apart, by leaving the columns to
    // the left of k alone. A matrix of one strip has no other columns to update, and needs no such
    // care.
    const int64_t left = is_one_strip() ? 0 : k;
    const int64_t above = row / group, below = ceil_div(n, group) - above - 1;
    const Divisor<T> divisor(pivot_row[k]);
    const Split<T> multiplier = divisor.negated_quotient(home[k]);
    const Split<T> reciprocal = divisor.reciprocal();
    const auto is_pivot = lane_numbers<Real>() == static_cast<Real>(row % group);
    const auto is_above = lane_numbers<Real>() < static_cast<Real>(row % group);
    for (int64_t j = left; j < width; ++j) {
      Split<T> x = home[j].plus_product(multiplier, pivot_row[j]);
      x.set_where(is_pivot, Split<T>{}.plus_product(reciprocal, pivot_row[j]));
      home[j].set(x);
    }
    for (int64_t j = 0; j < left; ++j) {
      Split<T> x = home[j].plus_product(multiplier, pivot_row[j]);
      x.set_where(is_above, home[j]);
      x.set_where(is_pivot, pivot_row[j]);
      home[j].set(x);
    }
    home[k].set(multiplier);
    home[k].set_where(is_pivot, reciprocal);
    eliminate_rows(home + width, below, width, k, pivot_row, divisor, width);
    eliminate_rows(strip + left, above, width - left, k - left, pivot_row + left, divisor, width);
  }

  void eliminate_strip(Span columns) {
    const int64_t width = columns.size(), real_width = width * parts<T>;
    const View<T> own = matrix.from(0, columns.begin);
    const int64_t real_stride = own.row_stride * parts<T>;
    // Rows of zeros fill the last group, since they are never chosen as pivots.
    for (int64_t i = n; i % group != 0; ++i) std::fill_n(&own(i, 0), width, T{});
    for (int64_t i = 0; i < n; i += group) {
      gather<Real>({reals(&own(i, 0)), 1, real_stride}, real_width, group,
                   {strip[i / group * width].scalars(), group});
    }
    for (int64_t k = 0; k < width; ++k) eliminate_column(width, k, columns.begin + k);
    for (int64_t i = 0; i < n; i += group) {
      gather<Real>({strip[i / group * width].scalars(), 1, group}, group, real_width,
                   {reals(&own(i, 0)), real_stride});
    }
  }

  // Applies the swaps, N and inv(L) of the eliminated columns `done` to other columns, which must
  // lie in one slab. The pivot rows then hold W.
  void update_downwards(Span done, Span columns, T* scratch) const {
    if (columns.size() <= 0) return;
    const Rows<T> rows = whole_vectors(columns);
    const Panels<T> packed = panels_at(scratch, done.size());
    const View<T> panel = matrix.from(0, done.begin);
    swaps.apply(done, rows);
    sweep_block<T>(Sweep::multiply, {panel.from(done.begin, 0), true, true}, done.size(),
                   rows.from(done.begin), packed);
    add_block<T>(1, panel.from(done.end, 0), n - done.end, done.size(), packed, rows.from(done.end),
                 is_cached);
  }

  // Applies inv(U) and M too.
  void update(Span done, Span columns, T* scratch) const {
    if (columns.size() <= 0) return;
    update_downwards(done, columns, scratch);
    const Rows<T> rows = whole_vectors(columns);
    const Panels<T> packed = panels_at(scratch, done.size());
    const View<T> panel = matrix.from(0, done.begin);
    sweep_block<T>(Sweep::multiply, {panel.from(done.begin, 0), false, false}, done.size(),
                   rows.from(done.begin), packed);
    add_block<T>(1, panel, done.begin, done.size(), packed, rows, is_cached);
  }

  Rows<T> whole_vectors(Span columns) const {
    return matrix.rows(0, {columns.begin, round_up(columns.end, lanes<T>)});
  }

  void eliminate_block(Span block, T* scratch) {
    for_pieces(block, strip_width<T>, [&](Span done) {
      eliminate_strip(done);
      update_downwards(done, {block.begin, done.begin}, scratch);
      update(done, {done.end, block.end}, scratch);
    });
  }

  // Multiplies a block's M and inv(U) from the right by its inv(L).
  void complete_block(Span block, T* scratch) const {
    const int64_t width = block.size();
    const View<T> panel = matrix.from(0, block.begin);
    const Panels<T> lower = panels_at(scratch, width);
    for (int64_t i = 0; i < width; ++i) {
      T* const row = &panel(block.begin + i, 0);
      for (int64_t j = 0; j < std::min(round_up(i + 1, panel_width<T>), width); j += lanes<T>) {
        const auto is_lower = lane_numbers<Real>() < static_cast<Real>((i - j) * parts<T>);
        const V x = load_vec(row + j);
        store_vec(lower.at(i, j), is_lower ? x : V{});
        store_vec(row + j, is_lower ? V{} : x);
      }
    }
    // This works in place, because a tile is one panel wide and reads no columns to its left.
    constexpr int64_t cached_rows = 48;
    for_pieces({0, block.end}, cached_rows, [&](Span rows) {
      for_pieces({0, width}, panel_width<T>, [&](Span columns) {
        const View<T> corner = panel.from(rows.begin, columns.begin);
        add_block<T>(1, corner, rows.size(), width - columns.begin,
                     lower.from(columns.begin, columns.begin),
                     {corner.data, corner.row_stride, columns.size()});
      });
    });
  }
};

template <class T>
class BlockedInverse {
 public:
  explicit BlockedInverse(const sdk::Request& request)
      : problem_(request), team_(request.host()), schedule_(request.host()) {
    const sdk::Host host = request.host();
    const int64_t n = problem_.n, count = problem_.batch.count();
    const auto size = static_cast<int64_t>(sizeof(T));
    const double cost =
        cost_of_products<T>(static_cast<double>(n * n) * static_cast<double>(n + 64));
    constexpr int64_t narrowest = std::max<int64_t>(32, strip_width<T>);
    block_ = n < 192 ? narrowest : n < 768 ? 64 : 128;
    is_cached_ = n * n * size <= cache_bytes(host, 2) / 2;

    team_ = team_for(host, count, cost / static_cast<double>(ceil_div(n + 1, narrowest)),
                     n / (2 * narrowest));
    const int64_t sharers = team_.size();
    // One thread eliminates each block, which must not take longer than the others' updates.
    constexpr int64_t narrowest_shared = std::max<int64_t>(16, strip_width<T>);
    while (sharers > 1 && block_ > narrowest_shared && n < 4 * sharers * block_) block_ /= 2;
    const int64_t cached = std::min(cache_bytes(host, 2) / 4 / size / block_, n);
    chunk_ = sharers > 1 ? block_ : round_up(std::max(cached, block_), block_);

    sdk::WorkspaceLayout scratch(line_bytes);
    const int64_t padded_rows = round_up(n, Elimination<T>::group);
    slabs_ = Slabs<T>(padded_rows, n, block_, team_);
    scratch.add<T>(slabs_.size());
    strip_offset_ = scratch.add<T>(padded_rows * strip_width<T>);
    swaps_offset_ = scratch.add<int32_t>(RowSwaps<T>::scratch_size(n));
    sources_offset_ = scratch.add<int64_t>(n);
    packed_size_ = panels_size<T>(block_, chunk_);
    packed_offset_ = scratch.add<T>(packed_size_ * team_.workers());
    schedule_ = Schedule(team_, count, cost,
                         std::max<int64_t>(scratch.bytes(), WideLu<T>::scratch_bytes(n)));
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t index, char* scratch) {
      const int64_t n = problem_.n;
      const Matrix a = problem_.input(launch, index);
      Elimination<T> work{n, slabs_.in(array_at<T>(scratch, 0)),
                          RowSwaps<T>(a, n, array_at<int32_t>(scratch, swaps_offset_)),
                          array_at<Split<T>>(scratch, strip_offset_), is_cached_};
      slabs_.share(team_, {0, n}, [&](Span columns, int /*worker*/) {
        const View<T> copy = work.matrix.from(0, columns.begin);
        gather<T>(a.from(0, columns.begin), n, columns.size(), {copy.data, copy.row_stride});
      });
      eliminate(work, array_at<T>(scratch, packed_offset_));
      for (int64_t i = 0; i < n; ++i) work.swaps.note_overflow(work.matrix.from(i, n - 1)(0, 0));
      if (work.swaps.is_extreme()) {
        return report_info(problem_, launch, index,
                           problem_.invert_widely<T>(launch, index, scratch));
      }
      write(work, problem_.output(launch, index), scratch);
      report_info(problem_, launch, index, work.swaps.info());
    });
  }

 private:
  // Lookahead: in each round, the task that updates the next block goes straight on to eliminate
  // it. All tasks read the block `done`, so it can be completed only in the following round.
  void eliminate(Elimination<T>& work, T* packed) const {
    const int64_t n = problem_.n;
    if (work.is_one_strip()) return work.eliminate_strip({0, n});
    const auto block_at = [&](int64_t j) { return Span{j, std::min(j + block_, n)}; };
    work.eliminate_block(block_at(0), packed);
    for (int64_t j = 0; j < n; j += block_) {
      const Span done = block_at(j), next = block_at(done.end);
      slabs_.share(team_, {0, n}, next.begin, [&](Span columns, int worker) {
        T* const own = packed + worker * packed_size_;
        if (j > 0 && columns.contains(j - block_)) work.complete_block(block_at(j - block_), own);
        const auto update = [&](Span piece) { work.update(done, piece, own); };
        for_pieces({columns.begin, std::min(columns.end, done.begin)}, chunk_, update);
        for_pieces({std::max(columns.begin, done.end), columns.end}, chunk_, update);
        if (columns.contains(next.begin)) work.eliminate_block(next, own);
      });
    }
    work.complete_block(block_at((n - 1) / block_ * block_), packed);
  }

  // Writes the inverse, and undoes the row swaps by permuting its columns.
  void write(const Elimination<T>& work, const Matrix& out, char* scratch) const {
    const int64_t n = problem_.n;
    const View<T> first = work.matrix.from(0, 0);
    int64_t* const sources = array_at<int64_t>(scratch, sources_offset_);
    for (int64_t j = 0; j < n; ++j) {
      sources[work.swaps.origin(j)] = work.matrix.from(0, j).data - first.data;
    }
    const bool is_direct = has_vector_rows<T>(out);
    // Each range of rows borrows room for one row from the strip's memory.
    const int64_t ranges = team_.size() > 1 ? strip_width<T> : 1;
    team_.run(ranges, [&](int64_t range, int /*worker*/) {
      T* const spare = array_at<T>(scratch, strip_offset_) + range * n;
      for (int64_t i = n * range / ranges; i < n * (range + 1) / ranges; ++i) {
        const T* const row = &first(i, 0);
        T* const target = is_direct ? out.as<T>() + i * out.row_stride : spare;
        for (int64_t j = 0; j < n; ++j) target[j] = row[sources[j]];
        if (!is_direct) scatter(target, n, 1, n, out.from(i, 0));
      }
    });
  }

  InverseBatch problem_;
  int64_t block_;  // columns that are eliminated together
  int64_t chunk_;  // columns that are updated together
  bool is_cached_;
  int64_t packed_size_;
  int64_t strip_offset_, swaps_offset_, sources_offset_, packed_offset_;
  Slabs<T> slabs_;
  Team team_;
  Schedule schedule_;
};

}  // namespace

OPRACK_SOLVER_KERNEL(ForComputeType<BlockedInverse>, "blas.inverse", .name = "blocked",
                     .in_place = "a");

}  // namespace oprack::blas
