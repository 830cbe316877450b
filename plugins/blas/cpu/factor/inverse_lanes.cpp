// The inverse kernel for batches of small matrices: Gauss-Jordan elimination with one matrix in
// each SIMD lane. Each lane has its own pivots, so rows are swapped with masks.
//
// A group that would crowd the level 1 cache is eliminated in strips of columns. A strip keeps its
// negated multipliers, and its rank-1 updates of the other columns are delayed and applied together
// in register tiles. That changes no rounding in those columns.
#include "cpu/factor/elimination.hpp"
#include "cpu/factor/lane_pivots.hpp"
#include "cpu/factor/lookahead.hpp"

namespace oprack::blas {
namespace {

template <class T>
class InverseInLanes {
 public:
  explicit InverseInLanes(const sdk::Request& request)
      : problem_(request), count_(problem_.batch.count()), schedule_(request.host()) {
    const int64_t n = problem_.n;
    if (n > largest_size) sdk::unsupported("it needs n of at most ", largest_size);
    // Idle lanes cost as much as busy ones, which only the smallest matrices can afford. For the
    // largest, the blocked kernel is faster unless the batch also keeps every thread busy.
    const int64_t least = n <= 4    ? 0
                          : n <= 32 ? group / 2
                                    : 4 * group * request.host().thread_count();
    if (count_ < least) sdk::unsupported("it needs a batch of ", least, " at this size");
    reads_in_place_ = has_vector_rows<T>(problem_.a) && problem_.batch.rank == 1;
    const auto bytes = static_cast<int64_t>(n * n * sizeof(Split<T>));
    uses_strips_ = bytes > (24 << 10);
    // An odd stride spreads a column over all sets of the cache.
    stride_ = uses_strips_ ? n | 1 : n;
    sdk::WorkspaceLayout scratch(line_bytes);
    scratch.add<Split<T>>(n * stride_);
    lower_offset_ = scratch.add<Lower>(uses_strips_ ? 1 : 0);
    stage_offset_ = scratch.add<T>(reads_in_place_ ? 0 : group * n * round_up(n, lanes<T>));
    const auto cost = static_cast<double>((n + 8) * n * n * parts<T> + 100);
    schedule_ = Schedule(request.host(), ceil_div(count_, group), cost,
                         std::max<int64_t>(scratch.bytes(), WideLu<T>::scratch_bytes(n)));
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      const int64_t first = item * group, count = std::min(group, count_ - first);
      auto* matrices = array_at<Split<T>>(scratch, 0);
      T* stage = array_at<T>(scratch, stage_offset_);
      read(launch, first, count, stage, matrices);
      LanePivots<T> pivots({matrices, stride_}, problem_.n, count);
      const Inputs inputs{problem_, launch, first};
      // The processor's own prefetcher keeps up with the smallest matrices.
      const int64_t fetched = problem_.n > 4 ? group : 0;
      Upcoming upcoming{
          {problem_, launch, InverseProblem::a_operand, first + group, first + group + fetched},
          {problem_, launch, InverseProblem::out_operand, first, first + fetched}};
      if (uses_strips_) {
        invert_in_strips(matrices, *array_at<Lower>(scratch, lower_offset_), pivots, inputs,
                         upcoming);
      } else {
        invert(matrices, pivots, inputs, upcoming);
      }
      for (int64_t i = 0; i < problem_.n; ++i) {
        pivots.note_overflow(matrices[i * stride_ + problem_.n - 1]);
      }
      if (const uint32_t extreme = pivots.extreme_lanes(inputs)) [[unlikely]] {
        return finish_with_extremes(launch, first, count, extreme, scratch, pivots);
      }
      write(launch, first, {0, count}, stage, matrices, pivots);
      const V info = pivots.info();
      for (int64_t lane = 0; lane < count; ++lane) {
        report_info(problem_, launch, first + lane, static_cast<int32_t>(info[lane]));
      }
    });
  }

 private:
  using Real = real_t<T>;
  using V = Vec<T>;
  using Swap = typename LanePivots<T>::Swap;
  static constexpr int64_t largest_size = LanePivots<T>::largest;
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

  // Gives the stored matrix of each lane.
  struct Inputs {
    const InverseBatch& problem;
    const sdk::Launch& launch;
    int64_t first;

    Matrix operator()(int64_t lane) const { return problem.input(launch, first + lane); }
  };

  // The multipliers below the diagonal of a strip's diagonal block, by column and then by row.
  struct Lower {
    Split<T> at[strip][strip][1];
  };

  // Each matrix is a line of real numbers, so filling the lanes is a transposition.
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

  // Moves each lane's pivot row for step p of a strip out of the columns from `top` on, and applies
  // the strip's earlier steps to it. Row k takes the pivot row's place, and is cleared.
  template <int columns>
  OPRACK_INLINE static void take_pivot_row(Split<T>* top, int64_t stride, int64_t k, int64_t p,
                                           const Swap& swap, const Lower& lower,
                                           Split<T> (*pivot_rows)[columns]) {
    Split<T> held[columns];
    OPRACK_UNROLL
    for (int j = 0; j < columns; ++j) {
      held[j].set(top[k * stride + j]);
      top[k * stride + j].set({});
    }
    swap.for_each_row([&](auto chosen, int64_t i) __attribute__((always_inline)) {
      OPRACK_UNROLL
      for (int j = 0; j < columns; ++j) held[j].swap_where(chosen, top[i * stride + j]);
    });
    for (int64_t q = 0; q < p; ++q) {
      OPRACK_UNROLL
      for (int j = 0; j < columns; ++j) {
        held[j].set(held[j].plus_product(lower.at[q][p][0], pivot_rows[q][j]));
      }
    }
    OPRACK_UNROLL
    for (int j = 0; j < columns; ++j) pivot_rows[p][j].set(held[j]);
  }

  // Finds each lane's pivot for column k, and swaps it into row k within these columns.
  OPRACK_INLINE static Swap swap_in_pivots(const LaneView<T>& a, int64_t k, Span columns,
                                           LanePivots<T>& pivots, const Inputs& inputs) {
    return pivots.swap_in(
        a, k, inputs, [&](auto chosen, int64_t i) __attribute__((always_inline)) {
          for (int64_t j = columns.begin; j < columns.end; ++j) a(k, j).swap_where(chosen, a(i, j));
        });
  }

  // Eliminates `column` with row k. It updates the `width` columns that begin at `top`.
  OPRACK_INLINE void eliminate_column(Split<T>* top, int64_t stride, int64_t width, int64_t column,
                                      int64_t k) const {
    const int64_t n = problem_.n;
    Split<T>* const pivot_row = top + k * stride;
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

  // Applies the swaps and the delayed updates of the strip at `first` to columns [begin, end).
  template <int columns = tile_width>
  [[gnu::noinline]] void update(Split<T>* matrices, int64_t first, int64_t depth, const Swap* swaps,
                                const Lower& lower, int64_t begin, int64_t end,
                                Upcoming& upcoming) const {
    const int64_t n = problem_.n, stride = stride_;
    const Split<T>* const factors = matrices + first;
    // At this pace, the next group is prefetched in the time that this group takes.
    const int64_t lines = ceil_div(depth * tile_height * columns * int64_t{sizeof(Split<T>)},
                                   line_bytes * (n - depth));
    for (; begin + columns <= end; begin += columns) {
      Split<T>* const top = matrices + begin;
      Split<T> pivot_rows[strip][columns];
      for (int64_t p = 0; p < depth; ++p) {
        take_pivot_row(top, stride, first + p, p, swaps[p], lower, pivot_rows);
      }
      int64_t i = 0;
      for (; i + tile_height <= n; i += tile_height) {
        upcoming.fetch(lines);
        // The strip's diagonal block is upper triangular.
        const int64_t zeros = i > first && i < first + depth ? i - first : 0;
        update_tile<tile_height>(top + i * stride, factors + i * stride + zeros, stride,
                                 pivot_rows + zeros, depth - zeros);
      }
      for (; i < n; ++i)
        update_tile<1>(top + i * stride, factors + i * stride, stride, pivot_rows, depth);
    }
    if constexpr (columns > 1) {
      if (begin < end) update<1>(matrices, first, depth, swaps, lower, begin, end, upcoming);
    }
  }

  // Turns the multipliers of a strip into its eliminated columns, by multiplying them from the
  // right by inv(L).
  void complete_strip(Split<T>* top, int64_t width, const Lower& lower) const {
    const int64_t n = problem_.n, stride = stride_;
    constexpr int height = 4;
    for (int64_t j = width - 2; j >= 0; --j) {
      const auto* const column = lower.at[j] + j + 1;
      Split<T>* row = top + j;
      int64_t i = 0;
      for (; i + height <= n; i += height, row += height * stride) {
        update_tile<height>(row, row + 1, stride, column, width - j - 1);
      }
      for (; i < n; ++i, row += stride) update_tile<1>(row, row + 1, stride, column, width - j - 1);
    }
  }

  void invert(Split<T>* matrices, LanePivots<T>& pivots, const Inputs& inputs,
              Upcoming& upcoming) const {
    const int64_t n = problem_.n;
    for (int64_t k = 0; k < n; ++k) {
      upcoming.fetch(ceil_div(n * int64_t{sizeof(Split<T>)}, line_bytes));
      swap_in_pivots({matrices, n}, k, {0, n}, pivots, inputs);
      eliminate_column(matrices, n, n, k, k);
    }
  }

  [[gnu::noinline]] void invert_in_strips(Split<T>* matrices, Lower& lower, LanePivots<T>& pivots,
                                          const Inputs& inputs, Upcoming& upcoming) const {
    const int64_t n = problem_.n;
    const LaneView<T> a{matrices, stride_};
    for (int64_t first = 0; first < n; first += strip) {
      const int64_t width = std::min(strip, n - first), end = first + width;
      Swap swaps[strip];
      for (int64_t p = 0; p < width; ++p) {
        const int64_t k = first + p;
        swaps[p] = swap_in_pivots(a, k, {first, end}, pivots, inputs);
        eliminate_column(matrices + k, stride_, end - k, 0, k);
        for (int64_t q = 0; q < p; ++q) {
          lower.at[q][p][0].set(a(k, first + q));
          a(k, first + q).set({});
        }
      }
      update(matrices, first, width, swaps, lower, 0, first, upcoming);
      update(matrices, first, width, swaps, lower, end, n, upcoming);
      complete_strip(matrices + first, width, lower);
    }
  }

  // Writes the inverses of some lanes, and undoes the row swaps by permuting their columns. It
  // goes row by row, so that each cache line of the group is fetched once for all lanes. It is not
  // inlined, to keep its table off the stack while read() runs.
  [[gnu::noinline]] void write(const sdk::Launch& launch, int64_t first, Span chosen, T* stage,
                               const Split<T>* matrices, const LanePivots<T>& pivots) const {
    const int64_t n = problem_.n;
    const bool rounds = problem_.out.dtype != sdk::dtype_of<T>;
    const int64_t row_stride = rounds ? n : problem_.out.row_stride;
    const int64_t column_stride = rounds ? 1 : problem_.out.column_stride;
    T* columns[group][largest_size];
    for (int64_t lane = chosen.begin; lane < chosen.end; ++lane) {
      T* const target =
          rounds ? stage + lane * n * n : problem_.output(launch, first + lane).template as<T>();
      for (int64_t j = 0; j < n; ++j) {
        columns[lane][j] = target + pivots.origin(j, lane) * column_stride;
      }
    }
    for (int64_t i = 0; i < n; ++i) {
      const Split<T>* const row = matrices + i * stride_;
      for (int64_t lane = chosen.begin; lane < chosen.end; ++lane) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < n; ++j) columns[lane][j][i * row_stride] = row[j].lane(lane);
      }
    }
    for (int64_t lane = chosen.begin; rounds && lane < chosen.end; ++lane) {
      scatter(stage + lane * n * n, n, n, n, problem_.output(launch, first + lane));
    }
  }

  // Writes the ordinary lanes first, because inverting the others again reuses the scratch memory.
  [[gnu::noinline]] void finish_with_extremes(const sdk::Launch& launch, int64_t first,
                                              int64_t count, uint32_t extreme, char* scratch,
                                              const LanePivots<T>& pivots) const {
    for (int64_t lane = 0; lane < count; ++lane) {
      if (extreme >> lane & 1) continue;
      write(launch, first, {lane, lane + 1}, array_at<T>(scratch, stage_offset_),
            array_at<Split<T>>(scratch, 0), pivots);
    }
    const V info = pivots.info();
    for (int64_t lane = 0; lane < count; ++lane) {
      report_info(problem_, launch, first + lane,
                  extreme >> lane & 1 ? problem_.invert_widely<T>(launch, first + lane, scratch)
                                      : static_cast<int32_t>(info[lane]));
    }
  }

  InverseBatch problem_;
  int64_t count_;
  bool reads_in_place_;
  bool uses_strips_;
  int64_t stride_;  // between the rows of a group
  int64_t lower_offset_, stage_offset_;
  Schedule schedule_;
};

}  // namespace

OPRACK_SOLVER_KERNEL(ForComputeType<InverseInLanes>, "blas.inverse", .name = "lanes", .priority = 1,
                     .in_place = "a");

}  // namespace oprack::blas
