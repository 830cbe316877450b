// Copies of matrices or their triangles, scaled and with outer products added.
#include "cuda/common/numbers.cuh"
#include "cuda/vector/kernels.hpp"

namespace oprack::blas::cuda {
namespace {

// A thread updates a run of rows in one column. The grid's first axis covers the runs of all
// matrices. Its second axis covers the columns, with a grid-stride loop.
template <class T>
__global__ void __launch_bounds__(vector_threads)
    update(const __grid_constant__ UpdateArguments arguments) {
  constexpr int run = run_length(sizeof(T));
  const int lane_bits = __ffs(arguments.lanes) - 1;
  const int64_t item = (int64_t{blockIdx.x} * vector_threads + threadIdx.x) >> lane_bits;
  const int64_t runs = (arguments.m + run - 1) / run;
  const int64_t matrix = item < runs ? 0 : item / runs;
  const int64_t top = (item - matrix * runs) * run;
  if (matrix >= arguments.batch) return;
  const int rows = static_cast<int>(min(arguments.m - top, int64_t{run}));
  const bool keeps_rest = !arguments.clears_rest && arguments.a.data;
  const bool is_in_place = arguments.a.data == arguments.out.data;
  const bool is_plain = arguments.beta.real == 1 && arguments.beta.imag == 0;

#pragma unroll 1
  for (int64_t column = (int64_t{blockIdx.y} << lane_bits) + (threadIdx.x & (arguments.lanes - 1));
       column < arguments.n; column += int64_t{gridDim.y} << lane_bits) {
    // In each of these masks, bit i stands for row top + i.
    const int diagonal = static_cast<int>(max(min(column - top, int64_t{run}), int64_t{-1}));
    const unsigned present = (1U << rows) - 1;
    const unsigned inside =
        present & (arguments.region == Region::lower   ? ~0U << max(diagonal, 0)
                   : arguments.region == Region::upper ? (1U << (diagonal + 1)) - 1
                                                       : ~0U);
    unsigned written = present;
    if (is_in_place && keeps_rest) written &= inside;
    const unsigned on_diagonal =
        arguments.diagonal != NewDiagonal::as_computed && diagonal >= 0 ? 1U << diagonal : 0;
    if (is_in_place && is_plain && arguments.terms == 0) written &= ~inside | on_diagonal;
    if (written == 0) continue;
    const unsigned read = arguments.a.data ? written & (keeps_rest ? ~0U : inside) : 0;

    T values[run];
    const Aligned<T>* a = address_of<T>(arguments.a, arguments.a_first + matrix, top, column);
#pragma unroll
    for (int i = 0; i < run; ++i)
      values[i] = read >> i & 1 ? load<T>(a + i * arguments.a.row_stride) : T{};
    if (!is_plain || arguments.a.conjugate || arguments.diagonal == NewDiagonal::ones) {
      const unsigned ones = arguments.diagonal == NewDiagonal::ones ? on_diagonal : 0;
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const T value =
            ones >> i & 1 ? from_parts<T>(1) : conjugate_if(arguments.a.conjugate, values[i]);
        if (inside >> i & 1) values[i] = scale(arguments.beta, value);
      }
    }
#pragma unroll 1
    for (int term = 0; term < arguments.terms && inside != 0; ++term) {
      const auto& product = arguments.products[term];
      const Aligned<T>* x = address_of<T>(product.x, matrix, top, 0);
      T factors[run];
#pragma unroll
      for (int i = 0; i < run; ++i)
        factors[i] = i < rows ? load<T>(x + i * product.x.row_stride) : T{};
      const T y = scale(
          product.alpha,
          conjugate_if(product.y.conjugate, load<T>(address_of<T>(product.y, matrix, column, 0))));
#pragma unroll
      for (int i = 0; i < run; ++i) {
        if (inside >> i & 1)
          values[i] = multiply_add(conjugate_if(product.x.conjugate, factors[i]), y, values[i]);
      }
    }
    Aligned<T>* out = address_of<T>(arguments.out, arguments.out_first + matrix, top, column);
#pragma unroll
    for (int i = 0; i < run; ++i) {
      if constexpr (sdk::is_complex<T>) {
        if (arguments.diagonal == NewDiagonal::real && i == diagonal) values[i].im = 0;
      }
      if (written >> i & 1) store(out + i * arguments.out.row_stride, values[i]);
    }
  }
}

}  // namespace

MatrixUpdate::MatrixUpdate(oprack_dtype dtype)
    : function_(with_compute_type(
          dtype, []<class T>(T) { return DeviceFunction(update<T>, vector_threads); })) {}

void MatrixUpdate::launch(UpdateArguments arguments, cudaStream_t stream) const {
  if (arguments.m == 0 || arguments.n == 0) return;
  if (arguments.m > 1 && (arguments.n == 1 || !arguments.out.is_row_major())) {
    std::swap(arguments.m, arguments.n);
    arguments.a.transpose();
    arguments.out.transpose();
    for (auto& product : arguments.products) std::swap(product.x, product.y);
    if (arguments.region != Region::all) {
      arguments.region = arguments.region == Region::lower ? Region::upper : Region::lower;
    }
  }
  arguments.lanes = power_of_two_for(arguments.n, vector_threads);
  const int64_t items =
      arguments.batch * sdk::ceil_div(arguments.m, run_length(sdk::size_of(arguments.out.dtype)));
  function_.launch(grid_of(sdk::ceil_div(items, vector_threads / arguments.lanes),
                           std::min(sdk::ceil_div(arguments.n, arguments.lanes), max_grid_yz)),
                   arguments, stream);
}

}  // namespace oprack::blas::cuda
