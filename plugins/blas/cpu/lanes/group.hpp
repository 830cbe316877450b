// Moves a group of small matrices between a batch and scratch memory, where each has a SIMD lane.
#pragma once

#include "cpu/common/view.hpp"
#include "cpu/elimination.hpp"

namespace oprack::blas {

template <class T>
using LaneView = View<Split<T>>;

// One operand of a batch.
struct BatchOperand {
  const void* base;
  const MatrixLayout& layout;
  int position;  // in the loop
  int64_t rows, columns;
};

template <class T>
class LaneGroup {
 public:
  using Real = real_t<T>;
  static constexpr int64_t size = lanes<Real>;

  LaneGroup(const sdk::Loop& batch, int64_t first, int64_t count, char* scratch)
      : batch_(batch), first_(first), count_(count), free_(array_at<Split<T>>(scratch, 0)) {
    const int64_t inner = batch.rank > 1 ? batch.shape[batch.rank - 1] : 0;
    is_even_ = inner == 0 || first % inner + count <= inner;
  }

  // Takes room for a matrix, in the order in which the operand lies.
  LaneView<T> allocate(const BatchOperand& like) {
    const bool by_columns = like.columns == 1 || (like.rows > 1 && like.layout.column_stride != 1);
    Split<T>* const data = std::exchange(free_, free_ + like.rows * like.columns);
    return {data, by_columns ? 1 : like.columns, by_columns ? like.rows : 1, like.layout.conjugate};
  }

  LaneView<T> load(const BatchOperand& operand) {
    const LaneView<T> matrices = allocate(operand);
    move<true>(operand, matrices);
    return matrices;
  }

  void store(const LaneView<T>& matrices, const BatchOperand& operand) const {
    move<false>(operand, matrices);
  }

  template <class Problem>
  void report(const Problem& problem, const sdk::Launch& launch, Vec<T> info) const {
    for (int64_t lane = 0; lane < count_; ++lane) {
      report_info(problem, launch, first_ + lane, static_cast<int32_t>(info[lane]));
    }
  }

 private:
  // With a line of each matrix as one column of real numbers, this is a transposition.
  template <bool loads>
  [[gnu::noinline]] void move(const BatchOperand& operand, LaneView<T> matrices) const {
    View<T> stored = view_of<T>(operand.base, operand.layout, 0);
    int64_t lines = operand.rows, length = operand.columns;
    if (lines == 0 || length == 0) return;
    if (length == 1 || matrices.column_stride != 1) {
      std::swap(lines, length);
      stored = stored.transposed();
      matrices = matrices.transposed();
    }
    if (!is_even_ || (length > 1 && stored.column_stride != 1)) {
      return move_elements<loads>(operand.position, stored, matrices, lines, length);
    }
    if (stored.row_stride == length) length *= std::exchange(lines, 1);
    stored.data += batch_.offset(operand.position, first_);
    const int64_t step = batch_.rank > 0 ? batch_.strides[operand.position][batch_.rank - 1] : 0;
    for (int64_t i = 0; i < lines; ++i) {
      const View<Real> columns{reals(&stored(i, 0)), 1, step * parts<T>};
      if constexpr (loads) {
        gather<Real>(columns.untyped(), length * parts<T>, count_,
                     {matrices(i, 0).scalars(), size});
      } else {
        put<Real>(matrices(i, 0).scalars(), size, length * parts<T>, count_, columns);
      }
    }
  }

  // Idle lanes load the last matrix again.
  template <bool loads>
  void move_elements(int position, const View<T>& stored, const LaneView<T>& matrices,
                     int64_t lines, int64_t length) const {
    int64_t offsets[size];
    for (int64_t lane = 0; lane < size; ++lane) {
      offsets[lane] = batch_.offset(position, first_ + std::min(lane, count_ - 1));
    }
    for (int64_t i = 0; i < lines; ++i) {
      for (int64_t j = 0; j < length; ++j) {
        T* const element = stored.from(i, j).data;
        Split<T>& split = matrices(i, j);
        for (int64_t lane = 0; lane < (loads ? size : count_); ++lane) {
          if constexpr (loads) {
            split.set_lane(lane, element[offsets[lane]]);
          } else {
            element[offsets[lane]] = split.lane(lane);
          }
        }
      }
    }
  }

  const sdk::Loop& batch_;
  int64_t first_, count_;
  bool is_even_;  // whether one stride leads from each matrix to the next
  Split<T>* free_;
};

// A kernel whose `Method` has a `problem`, and computes one group at a time.
template <class T, class Method>
class InLanes {
 public:
  explicit InLanes(const sdk::Request& request)
      : method_(request), count_(method_.problem.batch.count()), schedule_(request.host()) {
    // Idle lanes cost as much as busy ones, which only the smallest matrices can afford.
    const int64_t side = method_.longest_side();
    if (side > Method::largest || (side > 4 && 2 * count_ < size)) {
      sdk::unsupported("it needs sizes of at most 4, or at most ", Method::largest,
                       " in a batch of ", size / 2);
    }
    const int64_t elements = method_.elements();
    const auto cost = static_cast<double>((elements * (side / 4 + 4) + 100) * parts<T>);
    schedule_ = Schedule(request.host(), ceil_div(count_, size), cost,
                         round_up(elements * sizeof(Split<T>), line_bytes));
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      LaneGroup<T> group(method_.problem.batch, item * size, std::min(size, count_ - item * size),
                         scratch);
      method_.compute(launch, group);
    });
  }

 private:
  static constexpr int64_t size = LaneGroup<T>::size;

  Method method_;
  int64_t count_;
  Schedule schedule_;
};

}  // namespace oprack::blas
