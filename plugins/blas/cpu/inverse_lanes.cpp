// The inverse kernel for batches of small matrices: each SIMD lane holds a matrix of its own.
#include <bit>

#include "cpu/elimination.hpp"

namespace oprack::blas {
namespace {

constexpr int64_t largest_size = 32;

template <class T>
class InverseInLanes {
 public:
  explicit InverseInLanes(const sdk::Request& request)
      : problem_(request), count_(problem_.batch.count()), schedule_(request.host()) {
    const int64_t n = problem_.n;
    // Idle lanes cost as much as busy ones, which only the smallest matrices can afford.
    if (n > largest_size || (n > 4 && 2 * count_ < group)) {
      sdk::unsupported("it needs n of at most 4, or at most ", largest_size, " in a batch of ",
                       group / 2);
    }
    reads_in_place_ = has_vector_rows<T>(problem_.a) && problem_.batch.rank == 1;
    const auto bytes = static_cast<int64_t>(n * n * sizeof(Split<T>));
    strips_end_ = bytes > cache_bytes(request.host(), 1) ? n - n % strip : 0;
    ScratchLayout scratch;
    scratch.add<Split<T>>(n * n);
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
      const V info = invert(matrices, origins);
      write(launch, first, count, stage, matrices, origins);
      for (int64_t lane = 0; lane < count; ++lane) {
        problem_.report(launch, first + lane, static_cast<int32_t>(info[lane]));
      }
    });
  }

 private:
  using Real = real_t<T>;
  using V = Vec<T>;
  static constexpr int64_t group = lanes<Real>;
  static constexpr int strip = 4;  // columns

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
    const int64_t rows_at_once = row_stride == n ? n : 1;
    for (int64_t i = 0; i < n; i += rows_at_once) {
      gather<Real>({reals(source + i * row_stride), 1, matrix_stride * parts<T>},
                   rows_at_once * n * parts<T>, count, {matrices[i * n].scalars(), group});
    }
  }

  // Swaps row k with each lane's pivot row.
  void swap_rows(Split<T>* matrices, V* origins, int64_t k, V pivots) const {
    const int64_t n = problem_.n;
    uint64_t rows = 0;
    for (int64_t lane = 0; lane < group; ++lane)
      rows |= uint64_t{1} << static_cast<int>(pivots[lane]);
    for (rows &= ~(uint64_t{1} << k); rows != 0; rows &= rows - 1) {
      const int i = std::countr_zero(rows);
      const auto chosen = pivots == static_cast<Real>(i);
      const auto swap = [chosen](V& x, V& y) {
        const V old_x = x, old_y = y;
        x = chosen ? old_y : old_x;
        y = chosen ? old_x : old_y;
      };
      swap(origins[k], origins[i]);
      for (int64_t j = 0; j < n; ++j) {
        for (int part = 0; part < parts<T>; ++part) {
          swap(matrices[k * n + j].part[part], matrices[i * n + j].part[part]);
        }
      }
    }
  }

  // Eliminates column `first + column` within the `width` columns from `first` on, and returns
  // where the pivot was 0.
  OPRACK_INLINE auto eliminate_column(Split<T>* matrices, V* origins, int64_t first, int64_t width,
                                      int64_t column) const {
    const int64_t n = problem_.n, k = first + column;
    V row = broadcast(static_cast<Real>(k));
    PivotSearch<T> search{row};
    for (int64_t i = k; i < n; ++i, row += 1) search.offer(matrices[i * n + k].magnitude(), row);
    swap_rows(matrices, origins, k, search.row);

    Split<T>* const pivot_row = matrices + k * n + first;
    const auto is_singular = pivot_row[column].magnitude() == 0;
    const Divisor<T> divisor(pivot_row[column]);
    eliminate_rows(pivot_row + n, n - 1 - k, width, column, pivot_row, divisor, n);
    eliminate_rows(matrices + first, k, width, column, pivot_row, divisor, n);
    const Split<T> reciprocal = divisor.reciprocal();
    for (int64_t j = 0; j < width; ++j) {
      pivot_row[j].set(Split<T>{}.plus_product(reciprocal, pivot_row[j]));
    }
    pivot_row[column].set(reciprocal);
    return is_singular;
  }

  // Applies the transformation that is left in an eliminated strip to all other columns.
  void update(Split<T>* matrices, int64_t first) const {
    const int64_t n = problem_.n;
    Split<T> pivot_rows[largest_size][strip];
    for (int64_t j = 0; j < n; ++j) {
      if (j >= first && j < first + strip) continue;
      OPRACK_UNROLL
      for (int p = 0; p < strip; ++p) {
        pivot_rows[j][p].set(matrices[(first + p) * n + j]);
        matrices[(first + p) * n + j].set({});
      }
    }
    for (Split<T>* row = matrices; row != matrices + n * n; row += n) {
      Split<T> factors[strip];
      OPRACK_UNROLL
      for (int p = 0; p < strip; ++p) factors[p].set(row[first + p]);
      // Two columns at a time, since the sums of one wait on each other.
      for (int64_t other = 0; other < n - strip; other += 2) {
        const int64_t j = other < first ? other : other + strip;
        const int64_t next = std::min(j + 1, n - 1);
        Split<T> left = row[j], right = row[next];
        OPRACK_UNROLL
        for (int p = 0; p < strip; ++p) {
          left = left.plus_product(factors[p], pivot_rows[j][p]);
          right = right.plus_product(factors[p], pivot_rows[next][p]);
        }
        row[j].set(left);
        row[next].set(right);
      }
    }
  }

  // Returns `info`. `origins` receives the row of the input that ended in each place. Matrices that
  // outgrow the level 1 cache take a strip of columns on each pass, not one.
  V invert(Split<T>* matrices, V* origins) const {
    const int64_t n = problem_.n;
    V info{};
    for (int64_t i = 0; i < n; ++i) origins[i] = broadcast(static_cast<Real>(i));
    for (int64_t k = 0; k < n; ++k) {
      const bool is_in_strip = k < strips_end_;
      const int64_t first = is_in_strip ? k - k % strip : 0;
      const auto is_singular =
          eliminate_column(matrices, origins, first, is_in_strip ? strip : n, k - first);
      info = ((info == 0) & is_singular) ? broadcast(static_cast<Real>(k + 1)) : info;
      if (is_in_strip && k == first + strip - 1) update(matrices, first);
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
      for (int64_t lane = 0; lane < count; ++lane) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < n; ++j)
          columns[lane][j][i * row_stride] = matrices[i * n + j].lane(lane);
      }
    }
    for (int64_t lane = 0; rounds && lane < count; ++lane) {
      scatter(stage + lane * n * n, n, n, n, problem_.output(launch, first + lane));
    }
  }

  InverseBatch problem_;
  int64_t count_;
  bool reads_in_place_;
  int64_t strips_end_;  // the columns before it are eliminated in strips
  int64_t stage_offset_;
  Schedule schedule_;
};

}  // namespace

OPRACK_INVERSE_KERNEL(ForComputeType<InverseInLanes>, .name = "lanes", .priority = 1);

}  // namespace oprack::blas
