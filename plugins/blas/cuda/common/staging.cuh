// Copies several small matrices between global and shared memory, with a whole block.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/common/numbers.cuh"
#include "cuda/common/staging.hpp"

namespace oprack::blas::cuda {

template <class T>
OPRACK_DEVICE Aligned<T>* dynamic_shared() {
  extern __shared__ Pack<f32> dynamic_memory[];
  return reinterpret_cast<Aligned<T>*>(dynamic_memory);
}

// The offsets of a block's matrices in each of three operands.
struct StagedBatch {
  int64_t offsets[3][staging_threads];

  // Fills the offsets. Returns how many of the block's `count` matrices lie inside the batch.
  OPRACK_DEVICE int locate(int64_t batch, int count, const Matrices& a, const Matrices& b,
                           const Matrices& out) {
    const int64_t first = int64_t{blockIdx.x} * count;
    const int present = static_cast<int>(min(batch - first, int64_t{count}));
    if (threadIdx.x < present) {
      offsets[0][threadIdx.x] = a.batch_offset(first + threadIdx.x);
      offsets[1][threadIdx.x] = b.batch_offset(first + threadIdx.x);
      offsets[2][threadIdx.x] = out.batch_offset(first + threadIdx.x);
    }
    __syncthreads();
    return present;
  }
};

// One operand of a block's matrices, from a given column on.
template <class T>
struct StagedOperand {
  const Staging& staging;
  const Matrices& operand;
  const int64_t* offsets;
  int present;
  int64_t first_column = 0;
  int columns = INT32_MAX;

  // Calls `action(matrix, row, column, address)` for each element.
  template <class Action>
  OPRACK_DEVICE void for_each(Action action) const {
    auto* data = static_cast<Aligned<T>*>(operand.data) + first_column * operand.column_stride;
#pragma unroll 2
    for (int index = threadIdx.x; index < staging.elements; index += blockDim.x) {
      const int rest = staging.inner.quotient(index);
      const int high = staging.middle.quotient(rest);
      const int low = index - rest * staging.inner.value;
      const int middle = rest - high * staging.middle.value;
      const int matrix = staging.by_matrices ? low : high;
      const int place = staging.by_matrices ? middle : low;
      const int line = staging.by_matrices ? high : middle;
      const unsigned row = staging.by_rows ? line : place;
      const unsigned column = staging.by_rows ? place : line;
      if (matrix < present && column < columns) {
        action(matrix, row, column,
               data + offsets[matrix] + row * operand.row_stride + column * operand.column_stride);
      }
    }
  }

  // Starts an asynchronous copy, without conjugating. `await_staging` waits for it.
  template <bool lower_only = false>
  OPRACK_DEVICE void fetch(Aligned<T>* copies) const {
    for_each([&](int matrix, int row, int column, const Aligned<T>* address) {
      if (lower_only && column > row) return;
      __pipeline_memcpy_async(copies + matrix * staging.area + row * staging.pitch + column,
                              address, sizeof(T));
    });
  }
};

OPRACK_DEVICE void await_staging() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

}  // namespace oprack::blas::cuda
