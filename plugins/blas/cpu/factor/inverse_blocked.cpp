// The general inverse kernel: blocked Gauss-Jordan elimination, whose updates are matrix products.
//
// Eliminating a range of columns leaves in them the columns of a transformation, which a product
// then applies to the others. Blocks of columns are made of strips, and a strip is eliminated one
// column at a time.
#include "cpu/factor/elimination.hpp"
#include "cpu/factor/slabs.hpp"

namespace oprack::blas {
namespace {

// Whole vectors wide, so that writing one strip back leaves the next alone.
template <class T>
constexpr int64_t strip_width = std::max(2 * lanes<T>, 8);

// One matrix on its way to being its inverse.
template <class T>
struct Elimination {
  using Real = real_t<T>;
  using V = Vec<T>;
  static constexpr int64_t group = lanes<Real>;  // rows in one Split

  int64_t n;
  Slabs<T> matrix;
  int32_t* pivots;  // the row that was swapped with each
  Split<T>* strip;  // by group of rows, then by column
  bool prefetches;
  int32_t info = 0;

  // The first of the largest elements in a column of the strip, from `row` down.
  int64_t find_pivot(int64_t width, int64_t column, int64_t row) const {
    const V start = broadcast(static_cast<Real>(row));
    PivotSearch<T> search{start};
    V rows = lane_numbers<Real>() + static_cast<Real>(row - row % group);
    for (int64_t g = row / group; g * group < n; ++g, rows += static_cast<Real>(group)) {
      search.offer(rows >= start ? strip[g * width + column].magnitude() : V{}, rows);
    }
    const V largest = reduce(search.magnitude, [](V x, V y) { return x > y ? x : y; });
    const V candidates = search.magnitude == largest ? search.row : rows;
    return static_cast<int64_t>(reduce(candidates, [](V x, V y) { return x < y ? x : y; })[0]);
  }

  void eliminate_column(int64_t width, int64_t k, int64_t row) {
    const int64_t pivot = find_pivot(width, k, row);
    pivots[row] = static_cast<int32_t>(pivot);
    Split<T>* const home = strip + row / group * width;
    Split<T>* const away = strip + pivot / group * width;
    Split<T> pivot_row[strip_width<T>];
    for (int64_t j = 0; j < width; ++j) {
      pivot_row[j].set(Split<T>::all(away[j].lane(pivot % group)));
      away[j].set_lane(pivot % group, home[j].lane(row % group));
    }
    if (info == 0 && pivot_row[k].magnitude()[0] == 0) info = static_cast<int32_t>(row + 1);

    const Divisor<T> divisor(pivot_row[k]);
    eliminate_rows(strip, ceil_div(n, group), width, k, pivot_row, divisor);
    const Split<T> reciprocal = divisor.reciprocal();
    const auto is_home = lane_numbers<Real>() == static_cast<Real>(row % group);
    for (int64_t j = 0; j < width; ++j) {
      const Split<T> x = j == k ? reciprocal : Split<T>{}.plus_product(reciprocal, pivot_row[j]);
      for (int part = 0; part < parts<T>; ++part) {
        home[j].part[part] = is_home ? x.part[part] : home[j].part[part];
      }
    }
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

  // Applies the swaps and the transformation of the eliminated columns `done` to others, which
  // lie in one slab.
  void update(Span done, Span columns, T* packed) const {
    if (columns.size() <= 0) return;
    const int64_t width = round_up(columns.size(), lanes<T>);
    const Panels<T> b = panels_at(packed, done.size());
    const View<T> target = matrix.from(0, columns.begin);
    const int64_t stride = target.row_stride;
    for (int64_t row = done.begin; row < done.end; ++row) {
      T* const home = &target(row, 0);
      T* const away = &target(pivots[row], 0);
      for (int64_t j = 0; j < width; j += lanes<T>) {
        store_vec(b.at(row - done.begin, j), load_vec(away + j));
        store_vec(away + j, load_vec(home + j));
        store_vec(home + j, V{});
      }
    }
    multiply(Block<T>{n, width, done.size(), matrix.from(0, done.begin).data, stride, 1, b,
                      target.data, stride, target.data, stride, one<T>, one<T>, false, false,
                      prefetches});
  }

  void eliminate_block(Span block, T* packed) {
    for_pieces(block, strip_width<T>, [&](Span done) {
      eliminate_strip(done);
      update(done, {block.begin, done.begin}, packed);
      update(done, {done.end, block.end}, packed);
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
    prefetches_ = n * n * size > cache_bytes(host, 2) / 2;

    team_ = Team(host, count, cost / static_cast<double>(ceil_div(n + 1, narrowest)),
                 n / (2 * narrowest));
    const int64_t sharers = team_.size();
    // One thread eliminates each block, which must not take longer than the others' updates.
    constexpr int64_t narrowest_shared = std::max<int64_t>(16, strip_width<T>);
    while (sharers > 1 && block_ > narrowest_shared && n < 4 * sharers * block_) block_ /= 2;
    const int64_t cached = std::min(cache_bytes(host, 2) / 4 / size / block_, n);
    chunk_ = sharers > 1 ? block_ : round_up(std::max(cached, block_), block_);

    ScratchLayout scratch;
    const int64_t padded_rows = round_up(n, Elimination<T>::group);
    slabs_ = Slabs<T>(padded_rows, n, block_, team_);
    scratch.add<T>(slabs_.size());
    strip_offset_ = scratch.add<T>(padded_rows * strip_width<T>);
    pivots_offset_ = scratch.add<int32_t>(n);
    sources_offset_ = scratch.add<int64_t>(n);
    packed_size_ = panels_size<T>(block_, chunk_);
    packed_offset_ = scratch.add<T>(packed_size_ * team_.workers());
    schedule_ = team_.schedule(count, cost, scratch.bytes());
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t index, char* scratch) {
      const int64_t n = problem_.n;
      Elimination<T> work{n, slabs_.in(array_at<T>(scratch, 0)),
                          array_at<int32_t>(scratch, pivots_offset_),
                          array_at<Split<T>>(scratch, strip_offset_), prefetches_};
      const Matrix a = problem_.input(launch, index);
      slabs_.share(team_, {0, n}, [&](Span columns, int /*worker*/) {
        const View<T> copy = work.matrix.from(0, columns.begin);
        gather<T>(a.from(0, columns.begin), n, columns.size(), {copy.data, copy.row_stride});
      });
      eliminate(work, array_at<T>(scratch, packed_offset_));
      write(work, problem_.output(launch, index), scratch);
      report_info(problem_, launch, index, work.info);
    });
  }

 private:
  // In each round, the task that has the next block goes on to eliminate it.
  void eliminate(Elimination<T>& work, T* packed) const {
    const int64_t n = problem_.n;
    const auto block_at = [&](int64_t j) { return Span{j, std::min(j + block_, n)}; };
    work.eliminate_block(block_at(0), packed);
    for (int64_t j = 0; j < n; j += block_) {
      const Span done = block_at(j), next = block_at(done.end);
      slabs_.share(team_, {0, n}, next.begin, [&](Span columns, int worker) {
        T* const own = packed + worker * packed_size_;
        const auto update = [&](Span piece) { work.update(done, piece, own); };
        for_pieces({columns.begin, std::min(columns.end, done.begin)}, chunk_, update);
        for_pieces({std::max(columns.begin, done.end), columns.end}, chunk_, update);
        if (columns.contains(next.begin)) work.eliminate_block(next, own);
      });
    }
  }

  // Undoes the row swaps, as swaps of columns.
  void write(const Elimination<T>& work, const Matrix& out, char* scratch) const {
    const int64_t n = problem_.n;
    const View<T> first = work.matrix.from(0, 0);
    int64_t* const sources = array_at<int64_t>(scratch, sources_offset_);
    for (int64_t j = 0; j < n; ++j) sources[j] = work.matrix.from(0, j).data - first.data;
    for (int64_t j = n - 1; j >= 0; --j) std::swap(sources[j], sources[work.pivots[j]]);
    const bool is_direct = has_vector_rows<T>(out);
    // The strip's memory holds one row for each range of rows.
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
  bool prefetches_;
  int64_t packed_size_;
  int64_t strip_offset_, pivots_offset_, sources_offset_, packed_offset_;
  Slabs<T> slabs_;
  Team team_;
  Schedule schedule_;
};

}  // namespace

OPRACK_INVERSE_KERNEL(ForComputeType<BlockedInverse>, .name = "blocked");

}  // namespace oprack::blas
