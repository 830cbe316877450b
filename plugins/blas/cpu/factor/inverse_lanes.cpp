// The inverse kernel for batches of small matrices: each SIMD lane holds a matrix of its own.
#include <array>
#include <bit>

#include "cpu/factor/elimination.hpp"
#include "cpu/factor/lookahead.hpp"

namespace oprack::blas {
namespace {

constexpr int64_t largest_size = 48;

template <class T>
class InverseInLanes {
 public:
  explicit InverseInLanes(const sdk::Request& request)
      : problem_(request), count_(problem_.batch.count()), schedule_(request.host()) {
    const int64_t n = problem_.n;
    if (n > largest_size) sdk::unsupported("it needs n of at most ", largest_size);
    // Idle lanes cost as much as busy ones, which only the smallest matrices can afford. The
    // largest must also keep every thread busy.
    const int64_t least = n <= 4    ? 0
                          : n <= 32 ? group / 2
                                    : 4 * group * request.host().thread_count();
    if (count_ < least) sdk::unsupported("it needs a batch of ", least, " at this size");
    reads_in_place_ = has_vector_rows<T>(problem_.a) && problem_.batch.rank == 1;
    const auto bytes = static_cast<int64_t>(n * n * sizeof(Split<T>));
    // Matrices that crowd the level 1 cache take a strip of columns on each pass, not one.
    uses_strips_ = bytes > (24 << 10);
    // An odd stride spreads a column over all sets of the cache.
    stride_ = uses_strips_ ? n | 1 : n;
    ScratchLayout scratch;
    scratch.add<Split<T>>(n * stride_);
    stage_offset_ = scratch.add<T>(reads_in_place_ ? 0 : group * n * round_up(n, lanes<T>));
    const auto cost = static_cast<double>((n + 8) * n * n * parts<T> + 100);
    schedule_ = Schedule(request.host(), ceil_div(count_, group), cost, scratch.bytes());
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      const int64_t first = item * group, count = std::min(group, count_ - first);
      auto* matrices = array_at<Split<T>>(scratch, 0);
      T* stage = array_at<T>(scratch, stage_offset_);
      V origins[largest_size];
      read(launch, first, count, stage, matrices);
      for (int64_t i = 0; i < problem_.n; ++i) origins[i] = broadcast(static_cast<Real>(i));
      // The processor's own prefetcher keeps up with the smallest matrices.
      const int64_t fetched = problem_.n > 4 ? group : 0;
      Upcoming upcoming{
          {problem_, launch, InverseProblem::a_operand, first + group, first + group + fetched},
          {problem_, launch, InverseProblem::out_operand, first, first + fetched}};
      const V info = uses_strips_ ? invert_in_strips(matrices, origins, upcoming)
                                  : invert(matrices, origins, upcoming);
      write(launch, first, count, stage, matrices, origins);
      for (int64_t lane = 0; lane < count; ++lane) {
        report_info(problem_, launch, first + lane, static_cast<int32_t>(info[lane]));
      }
    });
  }

 private:
  using Real = real_t<T>;
  using V = Vec<T>;
  using Mask = decltype(V{} == V{});
  static constexpr int64_t group = lanes<Real>;
  static constexpr int64_t strip = 8;  // columns
  // The sums of a tile take half the registers.
  static constexpr int tile_height = panel_vectors, tile_width = 4 / parts<T>;

  struct Upcoming {
    Lookahead input, output;

    OPRACK_INLINE void fetch(int64_t lines) {
      input.fetch(lines);
      output.fetch(lines);
    }
  };

  // Each lane's pivot row for one column, and the set of them all without the column's own row.
  struct Pivots {
    V row;
    uint64_t others;
  };

  // With each matrix as one column of real numbers, filling the lanes is a transposition.
  void read(const sdk::Launch& launch, int64_t first, int64_t count, T* stage,
            Split<T>* matrices) const {
    const int64_t n = problem_.n;
    const T* source = stage;
    int64_t row_stride = round_up(n, lanes<T>), matrix_stride = n * row_stride;
    if (reads_in_place_) {
      source = problem_.input(launch, first).template as<T>();
      row_stride = problem_.a.row_stride;
      matrix_stride = problem_.batch.strides[InverseProblem::a_operand][0];
    } else {
      for (int64_t lane = 0; lane < count; ++lane) {
        gather<T>(problem_.input(launch, first + lane), n, n,
                  {stage + lane * matrix_stride, row_stride});
      }
    }
    const int64_t rows_at_once = row_stride == n && stride_ == n ? n : 1;
    for (int64_t i = 0; i < n; i += rows_at_once) {
      gather<Real>({reals(source + i * row_stride), 1, matrix_stride * parts<T>},
                   rows_at_once * n * parts<T>, count, {matrices[i * stride_].scalars(), group});
    }
  }

  OPRACK_INLINE static void swap_where(Mask chosen, V& x, V& y) {
    const V old_x = x, old_y = y;
    x = chosen ? old_y : old_x;
    y = chosen ? old_x : old_y;
  }
  OPRACK_INLINE static void swap_where(Mask chosen, Split<T>& x, Split<T>& y) {
    OPRACK_UNROLL
    for (int part = 0; part < parts<T>; ++part) swap_where(chosen, x.part[part], y.part[part]);
  }

  // Moves each lane's pivot row out of the columns from `top` on. Row k takes its place, and is
  // cleared.
  template <int columns>
  OPRACK_INLINE static void take_pivot_row(Split<T>* top, int64_t stride, int64_t k,
                                           const Pivots& pivots, Split<T> (&taken)[columns]) {
    Split<T> held[columns];
    OPRACK_UNROLL
    for (int j = 0; j < columns; ++j) {
      held[j].set(top[k * stride + j]);
      top[k * stride + j].set({});
    }
    for (uint64_t rows = pivots.others; rows != 0; rows &= rows - 1) {
      const int i = std::countr_zero(rows);
      const auto chosen = pivots.row == row_numbers[i];
      OPRACK_UNROLL
      for (int j = 0; j < columns; ++j) swap_where(chosen, held[j], top[i * stride + j]);
    }
    OPRACK_UNROLL
    for (int j = 0; j < columns; ++j) taken[j].set(held[j]);
  }

  // Loading a number is cheaper than converting it.
  static constexpr auto row_numbers = [] {
    std::array<Real, largest_size> numbers{};
    for (int i = 0; i < largest_size; ++i) numbers[i] = static_cast<Real>(i);
    return numbers;
  }();

  // Finds each lane's pivot for column k, and swaps it into row k within `width` columns.
  OPRACK_INLINE Pivots bring_pivots(Split<T>* matrices, V* origins, int64_t stride, int64_t first,
                                    int64_t width, int64_t k) const {
    const int64_t n = problem_.n;
    V row = broadcast(static_cast<Real>(k));
    PivotSearch<T> search{row};
    for (int64_t i = k; i < n; ++i, row += 1)
      search.offer(matrices[i * stride + k].magnitude(), row);
    Pivots pivots{search.row, 0};
    for (int64_t lane = 0; lane < group; ++lane) {
      pivots.others |= uint64_t{1} << static_cast<int>(search.row[lane]);
    }
    pivots.others &= ~(uint64_t{1} << k);
    for (uint64_t rows = pivots.others; rows != 0; rows &= rows - 1) {
      const int i = std::countr_zero(rows);
      const auto chosen = pivots.row == row_numbers[i];
      swap_where(chosen, origins[k], origins[i]);
      for (int64_t j = first; j < first + width; ++j) {
        swap_where(chosen, matrices[k * stride + j], matrices[i * stride + j]);
      }
    }
    return pivots;
  }

  // Eliminates one of the `width` columns from `top` on with row k.
  OPRACK_INLINE void eliminate_column(Split<T>* top, int64_t stride, int64_t width, int64_t column,
                                      int64_t k, V& info) const {
    const int64_t n = problem_.n;
    Split<T>* const pivot_row = top + k * stride;
    const auto is_first_zero = (info == 0) & (pivot_row[column].magnitude() == 0);
    info = is_first_zero ? broadcast(static_cast<Real>(k + 1)) : info;
    const Divisor<T> divisor(pivot_row[column]);
    eliminate_rows(pivot_row + stride, n - 1 - k, width, column, pivot_row, divisor, stride);
    eliminate_rows(top, k, width, column, pivot_row, divisor, stride);
    const Split<T> reciprocal = divisor.reciprocal();
    for (int64_t j = 0; j < width; ++j) {
      pivot_row[j].set(Split<T>{}.plus_product(reciprocal, pivot_row[j]));
    }
    pivot_row[column].set(reciprocal);
  }

  // Adds `factors` times `depth` pivot rows to a tile.
  template <int rows, int columns>
  OPRACK_INLINE static void update_tile(Split<T>* tile, const Split<T>* factors, int64_t stride,
                                        const Split<T> (*pivot_rows)[columns], int64_t depth) {
    Split<T> sums[rows][columns];
    OPRACK_UNROLL
    for (int i = 0; i < rows; ++i) {
      OPRACK_UNROLL
      for (int j = 0; j < columns; ++j) sums[i][j].set(tile[i * stride + j]);
    }
    int64_t p = 0;
    do {
      OPRACK_UNROLL
      for (int i = 0; i < rows; ++i) {
        OPRACK_UNROLL
        for (int j = 0; j < columns; ++j)
          sums[i][j].set(sums[i][j].plus_product(factors[i * stride + p], pivot_rows[p][j]));
      }
    } while (++p < depth);
    OPRACK_UNROLL
    for (int i = 0; i < rows; ++i) {
      OPRACK_UNROLL
      for (int j = 0; j < columns; ++j) tile[i * stride + j].set(sums[i][j]);
    }
  }

  // Applies the swaps and the transformation of the strip at `first` to columns [begin, end).
  template <int columns = tile_width>
  [[gnu::noinline]] void update(Split<T>* matrices, int64_t first, int64_t depth,
                                const Pivots* pivots, int64_t begin, int64_t end,
                                Upcoming& upcoming) const {
    const int64_t n = problem_.n, stride = stride_;
    const Split<T>* const factors = matrices + first;
    // This pace fetches a whole group while it is inverted.
    const int64_t lines = ceil_div(depth * tile_height * columns * int64_t{sizeof(Split<T>)},
                                   line_bytes * (n - depth));
    for (; begin + columns <= end; begin += columns) {
      Split<T>* const top = matrices + begin;
      Split<T> pivot_rows[strip][columns];
      for (int64_t p = 0; p < depth; ++p)
        take_pivot_row(top, stride, first + p, pivots[p], pivot_rows[p]);
      int64_t i = 0;
      for (; i + tile_height <= n; i += tile_height) {
        upcoming.fetch(lines);
        update_tile<tile_height>(top + i * stride, factors + i * stride, stride, pivot_rows, depth);
      }
      for (; i < n; ++i)
        update_tile<1>(top + i * stride, factors + i * stride, stride, pivot_rows, depth);
    }
    if constexpr (columns > 1) {
      if (begin < end) update<1>(matrices, first, depth, pivots, begin, end, upcoming);
    }
  }

  // Returns `info`. `origins` follows the rows of the input through the swaps.
  V invert(Split<T>* matrices, V* origins, Upcoming& upcoming) const {
    const int64_t n = problem_.n;
    V info{};
    for (int64_t k = 0; k < n; ++k) {
      upcoming.fetch(ceil_div(n * int64_t{sizeof(Split<T>)}, line_bytes));
      bring_pivots(matrices, origins, n, 0, n, k);
      eliminate_column(matrices, n, n, k, k, info);
    }
    return info;
  }

  // The same, a strip at a time.
  [[gnu::noinline]] V invert_in_strips(Split<T>* matrices, V* origins, Upcoming& upcoming) const {
    const int64_t n = problem_.n;
    V info{};
    for (int64_t first = 0; first < n; first += strip) {
      const int64_t width = std::min(strip, n - first);
      Pivots pivots[strip];
      for (int64_t p = 0; p < width; ++p) {
        pivots[p] = bring_pivots(matrices, origins, stride_, first, width, first + p);
        eliminate_column(matrices + first, stride_, width, p, first + p, info);
      }
      update(matrices, first, width, pivots, 0, first, upcoming);
      update(matrices, first, width, pivots, first + width, n, upcoming);
    }
    return info;
  }

  // Goes row by row, so that each line of the cache is fetched once for all lanes.
  void write(const sdk::Launch& launch, int64_t first, int64_t count, T* stage,
             const Split<T>* matrices, const V* origins) const {
    const int64_t n = problem_.n;
    const bool rounds = problem_.out.dtype != sdk::dtype_of<T>;
    const int64_t row_stride = rounds ? n : problem_.out.row_stride;
    const int64_t column_stride = rounds ? 1 : problem_.out.column_stride;
    T* columns[group][largest_size];
    for (int64_t lane = 0; lane < count; ++lane) {
      T* const target =
          rounds ? stage + lane * n * n : problem_.output(launch, first + lane).template as<T>();
      for (int64_t j = 0; j < n; ++j) {
        columns[lane][j] = target + static_cast<int64_t>(origins[j][lane]) * column_stride;
      }
    }
    for (int64_t i = 0; i < n; ++i) {
      const Split<T>* const row = matrices + i * stride_;
      for (int64_t lane = 0; lane < count; ++lane) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < n; ++j) columns[lane][j][i * row_stride] = row[j].lane(lane);
      }
    }
    for (int64_t lane = 0; rounds && lane < count; ++lane) {
      scatter(stage + lane * n * n, n, n, n, problem_.output(launch, first + lane));
    }
  }

  InverseBatch problem_;
  int64_t count_;
  bool reads_in_place_;
  bool uses_strips_;
  int64_t stride_;  // between the rows of a group
  int64_t stage_offset_;
  Schedule schedule_;
};

}  // namespace

OPRACK_INVERSE_KERNEL(ForComputeType<InverseInLanes>, .name = "lanes", .priority = 1);

}  // namespace oprack::blas
