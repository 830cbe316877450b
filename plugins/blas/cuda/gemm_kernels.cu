// Matrix products and scaled sums for any dtype and layout.
#include "cuda/products.cuh"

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

// The grid's axes are the columns of tiles, their rows and the batch; the last two may fall short.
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

}  // namespace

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
