// Matrix products and scaled sums for any dtype and layout.
#include "cuda/common/staging.cuh"
#include "cuda/gemm/products.cuh"

namespace oprack::blas::cuda {
namespace {

// Sets each element of out from `term(matrix, row, column)`.
template <class T, class Term>
OPRACK_DEVICE void for_each_element(const GemmArguments& arguments, Term term) {
  const int64_t count = arguments.batch * arguments.m * arguments.n;
  for (int64_t index = int64_t{blockIdx.x} * gemm_threads + threadIdx.x; index < count;
       index += int64_t{gridDim.x} * gemm_threads) {
    const int64_t line = index / arguments.n;
    const int64_t matrix = line / arguments.m;
    const int64_t row = line - matrix * arguments.m;
    const int64_t column = index - line * arguments.n;
    ResultWriter<T>(arguments, matrix).write(row, column, term(matrix, row, column));
  }
}

template <class T>
__global__ void __launch_bounds__(gemm_threads)
    sum(const __grid_constant__ GemmArguments arguments) {
  const Matrices& a = arguments.a;
  for_each_element<T>(arguments, [&](int64_t matrix, int64_t row, int64_t column) {
    return element<T>(a, a.batch_offset(matrix) + offset_in_matrix(a, row, column));
  });
}

template <class T>
__global__ void __launch_bounds__(gemm_threads)
    direct(const __grid_constant__ GemmArguments arguments) {
  for_each_element<T>(arguments, [&](int64_t matrix, int64_t row, int64_t column) {
    return partial_product<T>(arguments, matrix, row, column);
  });
}

// The grid is (tile columns, tile rows, batch), with grid-stride loops over the last two axes.
template <class T, int per_thread>
__global__ void __launch_bounds__(gemm_threads)
    tiled(const __grid_constant__ GemmArguments arguments) {
  constexpr int64_t side = Tile<T, per_thread>::side;
  for (int64_t matrix = blockIdx.z; matrix < arguments.batch; matrix += gridDim.z) {
    for (int64_t top = blockIdx.y * side; top < arguments.m; top += gridDim.y * side) {
      Tile<T, per_thread> tile{arguments, matrix, top, blockIdx.x * side};
      tile.multiply();
      tile.write();
    }
  }
}

template <class T>
__global__ void __launch_bounds__(staging_threads)
    staged(const __grid_constant__ StagedGemmArguments arguments) {
  __shared__ StagedBatch batch;
  const GemmArguments& gemm = arguments.gemm;
  const int m = static_cast<int>(gemm.m), depth = static_cast<int>(gemm.k);
  const int present = batch.locate(gemm.batch, arguments.count, gemm.a, gemm.b, gemm.out);
  Aligned<T>* a = dynamic_shared<T>();
  Aligned<T>* b = a + arguments.count * arguments.a.area;
  if (depth > 0) {
    StagedOperand<T>{arguments.a, gemm.a, batch.offsets[0], present}.fetch(a);
    StagedOperand<T>{arguments.b, gemm.b, batch.offsets[1], present}.fetch(b);
  }
  await_staging();

  // conj(x) y is the conjugate of x conj(y), so the inner loop conjugates only b.
  const bool conjugates_b = gemm.a.conjugate != gemm.b.conjugate;
  const int groups = arguments.row_groups.value;
  for (int item = threadIdx.x; item < present * groups * arguments.columns.value;
       item += staging_threads) {
    const int line = arguments.columns.quotient(item);
    const int matrix = arguments.row_groups.quotient(line);
    const int column = item - line * arguments.columns.value;
    const int top = line - matrix * groups;
    const Aligned<T>* rows[staged_rows];
#pragma unroll
    for (int i = 0; i < staged_rows; ++i) {
      rows[i] = a + matrix * arguments.a.area + min(top + i * groups, m - 1) * arguments.a.pitch;
    }
    const Aligned<T>* from_b = b + matrix * arguments.b.area + column;
    T totals[staged_rows] = {};
#pragma unroll 4
    for (int k = 0; k < depth; ++k) {
      const T y = conjugate_if(conjugates_b, load<T>(from_b + k * arguments.b.pitch));
#pragma unroll
      for (int i = 0; i < staged_rows; ++i)
        totals[i] = multiply_add(load<T>(rows[i] + k), y, totals[i]);
    }
    const ResultWriter<T> writer(gemm, int64_t{blockIdx.x} * arguments.count + matrix,
                                 batch.offsets[2][matrix]);
#pragma unroll
    for (int i = 0; i < staged_rows; ++i) {
      const int row = top + i * groups;
      if (row < m) writer.write(row, column, conjugate_if(gemm.a.conjugate, totals[i]));
    }
  }
}

}  // namespace

DeviceFunction<StagedGemmArguments> staged_gemm(oprack_dtype dtype, size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(staged<T>, staging_threads, shared_bytes); });
}

GemmFunction tiled_gemm(oprack_dtype dtype, int elements_per_side) {
  return with_compute_type(dtype, [&]<class T>(T) {
    if (elements_per_side == 1) return GemmFunction(tiled<T, 1>, gemm_threads);
    return GemmFunction(elements_per_side == 2 ? tiled<T, 2> : tiled<T, 4>, gemm_threads);
  });
}

GemmFunction direct_gemm(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) { return GemmFunction(direct<T>, gemm_threads); });
}

GemmFunction scaled_sum(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) { return GemmFunction(sum<T>, gemm_threads); });
}

}  // namespace oprack::blas::cuda
