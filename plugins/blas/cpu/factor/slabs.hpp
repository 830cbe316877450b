// The working copy of a matrix that is factored block by block, and how threads share it.
//
// Threads take blocks of whole columns. In a row-major matrix those blocks would lie side by side,
// and each core's prefetcher would keep taking cache lines that another core is writing. So for a
// team, each block of columns is stored apart, as a row-major slab. For one thread the whole matrix
// is one slab.
#pragma once

#include "cpu/triangular/sweep.hpp"

namespace oprack::blas {

template <class T>
class Slabs {
 public:
  Slabs() = default;
  // `block` columns must make a whole number of cache lines.
  Slabs(int64_t rows, int64_t columns, int64_t block, const Team& team)
      : width_(team.size() > 1 ? block : std::max<int64_t>(columns, 1)),
        count_(ceil_div(columns, width_)),
        row_stride_(team.size() > 1 && block * sizeof(T) <= densest ? block
                                                                    : padded_stride<T>(width_)),
        slab_stride_(padded_stride<T>(rows * row_stride_)) {}

  int64_t size() const { return count_ * slab_stride_; }  // in elements

  // The same layout, in this memory.
  Slabs in(T* memory) const {
    Slabs placed = *this;
    placed.data_ = memory;
    return placed;
  }

  // The view is valid up to the last column of the slab that holds `column`.
  View<T> from(int64_t row, int64_t column) const {
    const int64_t slab = index_of(column);
    return {data_ + slab * (slab_stride_ - width_) + row * row_stride_ + column, row_stride_};
  }

  // The rows from `top` down of some columns, which must lie in one slab.
  Rows<T> rows(int64_t top, Span columns) const {
    const View<T> corner = from(top, columns.begin);
    return {corner.data, corner.row_stride, columns.size()};
  }

  int64_t index_of(int64_t column) const { return count_ > 1 ? column / width_ : 0; }
  // The part of `columns` that lies in this slab. It may be empty.
  Span part(int64_t slab, Span columns) const {
    return {std::max(slab * width_, columns.begin), std::min((slab + 1) * width_, columns.end)};
  }

  // Runs `task(part, worker)` for each slab's part of the columns. A slab has the same task number
  // in every round, so it tends to stay in one core's cache.
  template <class Task>
  void share(const Team& team, Span columns, const Task& task) const {
    share(team, columns, -1, task);
  }

  // The same, but the slab that holds column `urgent` starts first.
  template <class Task>
  void share(const Team& team, Span columns, int64_t urgent, const Task& task) const {
    const int64_t first = urgent < 0 ? -1 : index_of(urgent);
    team.run(count_ + 1, [&](int64_t number, int worker) {
      const int64_t slab = number == 0 ? first : count_ - number;
      if (slab < 0 || (number > 0 && slab == first)) return;
      if (const Span own = part(slab, columns); own.size() > 0) task(own, worker);
    });
  }

 private:
  // Rows of up to this many bytes need no padding, since a strip of columns covers much of each
  // row.
  static constexpr int64_t densest = 4 * line_bytes;

  T* data_ = nullptr;
  int64_t width_ = 1, count_ = 0;
  int64_t row_stride_ = 0, slab_stride_ = 0;
};

}  // namespace oprack::blas
