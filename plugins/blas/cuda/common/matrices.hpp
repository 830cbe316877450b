// A batch of strided matrices, in the form that is passed to device functions.
#pragma once

#include "ops/problem.hpp"

namespace oprack::blas::cuda {

struct Range {
  int begin = 0, end = 0;

  OPRACK_HOST_DEVICE int size() const { return end - begin; }
  OPRACK_HOST_DEVICE bool holds(int index) const { return index >= begin && index < end; }
};

struct Matrices : MatrixLayout {
  static constexpr int max_batch_rank = OPRACK_MAX_RANK - 1;  // reached by a batch of vectors

  void* data = nullptr;
  int batch_rank = 0;
  int64_t batch_strides[max_batch_rank] = {};
  int64_t batch_shape[max_batch_rank] = {};

  Matrices() = default;
  Matrices(const MatrixLayout& layout, const sdk::Loop& batch, int operand);

  // The offset of matrix `index`, in elements.
  OPRACK_HOST_DEVICE int64_t batch_offset(int64_t index) const {
    int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = batch_rank - 1; axis > 0; --axis) {
      const int64_t rest = index / batch_shape[axis];
      offset += (index - rest * batch_shape[axis]) * batch_strides[axis];
      index = rest;
    }
    return offset + index * batch_strides[0];
  }

  // Whether neighbours in a row lie closer together than neighbours in a column.
  OPRACK_HOST_DEVICE bool is_row_major() const {
    return (column_stride < 0 ? -column_stride : column_stride) <=
           (row_stride < 0 ? -row_stride : row_stride);
  }

  int64_t batch_count() const;
  // The distance between neighbouring matrices, in elements. It is 0 for a single matrix.
  int64_t batch_step() const {
    return batch_rank > 0 ? std::abs(batch_strides[batch_rank - 1]) : 0;
  }
  // Replaces the strides by those of a packed copy, which has the same dense axis and is aligned
  // for cuBLASLt. Returns the size of the copy in bytes.
  int64_t pack(int64_t rows, int64_t columns, bool keeps_broadcasts);
  void transpose() { std::swap(row_stride, column_stride); }
  void point_at(const void* address) { data = const_cast<void*>(address); }
};

// Declines a square matrix so large that offsets within a block of its rows would not fit 32 bits.
int checked_order(int64_t n);

// Describes a batch of vectors as matrices of one column.
Matrices columns_of(oprack_dtype dtype, int64_t stride, const sdk::Loop& batch, int operand);

}  // namespace oprack::blas::cuda
