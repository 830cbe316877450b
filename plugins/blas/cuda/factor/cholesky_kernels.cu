// The diagonal blocks and panels of a Cholesky factorisation, held in registers.
//
// The test for a zero pivot needs the input's diagonal, which the updates overwrite. So the first
// panel saves each later diagonal element (k, k) at (0, k), above the diagonal, where no update
// reaches. The final launch on the diagonal blocks clears those copies.
#include "cuda/common/staging.cuh"
#include "cuda/factor/kernels.hpp"
#include "cuda/factor/status.cuh"

namespace oprack::blas::cuda {
namespace {

// 1 / sqrt(x), to about an ulp. The hardware's f32 approximation alone could leave an error above
// the noise level where a pivot should cancel to 0.
OPRACK_DEVICE f32 reciprocal_root(f32 x) {
  const f32 estimate = rsqrtf(x);
  // fminf drops the NaN that an infinite x gives.
  return fmaf(fminf(fmaf(-x * estimate, estimate, 1), 1), 0.5F * estimate, estimate);
}
OPRACK_DEVICE f64 reciprocal_root(f64 x) { return rsqrt(x); }

// Right-looking: thread (y, x) of a matrix holds the elements (y + i side, x + j side) with j <= i.
// Each step broadcasts its column through double-buffered shared memory. In a panel, the rows with
// i >= `square` are this block's share of the rows below the diagonal block.
template <class T, bool is_panel>
__global__ void __launch_bounds__(staging_threads)
    cholesky(const __grid_constant__ CholeskyArguments arguments) {
  using R = sdk::real_t<T>;
  constexpr int square = cholesky_square;
  constexpr int height = is_panel ? square * (leaf_order + panel_rows) / leaf_order : square;
  const FactorOperands& operands = arguments.operands;
  const int first_step = is_panel ? arguments.first_step : blockIdx.y * leaf_order;
  const int n = is_panel ? leaf_order : min(operands.n - first_step, leaf_order);
  const int side = is_panel ? leaf_order / square : arguments.side.value;
  const int line = arguments.side.quotient(threadIdx.x);
  const int slot = is_panel ? 0 : arguments.side.quotient(line);
  const int near = threadIdx.x - line * side, far = line - slot * side;
  const int x = operands.a.is_row_major() ? near : far;
  const int y = operands.a.is_row_major() ? far : near;
  const int64_t matrix = int64_t{blockIdx.x} * arguments.count + slot;
  const bool exists = matrix < operands.batch;
  const auto down_by = [&](int i) {
    return i * side + (i < square ? 0 : static_cast<int>(blockIdx.y) * panel_rows);
  };
  const auto has_row = [&](int i) {
    return y + down_by(i) < (i < square ? n : operands.n - first_step);
  };

  T mine[height][square];
  const Aligned<T>* a =
      address_of<T>(operands.a, exists ? matrix : 0, first_step + y, first_step + x);
#pragma unroll
  for (int i = 0; i < height; ++i) {
#pragma unroll
    for (int j = 0; j < square; ++j) {
      const bool is_read = exists && has_row(i) && (j < i || (j == i && x <= y));
      mine[i][j] = is_read ? load<T>(a + offset_in_matrix(operands.a, down_by(i), j * side)) : T{};
    }
  }

  // The input's diagonal, which only the threads on the diagonal hold.
  R original[square] = {};
  if (exists && x == y) {
    Aligned<T>* const first_saved = address_of<T>(operands.out, matrix, 0, first_step + x);
    const auto saved = [&](int i) { return first_saved + down_by(i) * operands.out.column_stride; };
#pragma unroll
    for (int i = 0; i < square; ++i) {
      original[i] = real_part(first_step > 0 && has_row(i) ? load<T>(saved(i)) : mine[i][i]);
    }
#pragma unroll
    for (int i = is_panel ? square : 0; i < height; ++i) {
      if (!has_row(i)) continue;
      if (!is_panel && first_step > 0) store(saved(i), T{});
      if (is_panel && first_step == 0)
        *saved(i) = a[offset_in_matrix(operands.a, down_by(i), down_by(i))];
    }
  }

  // The registers keep each column undivided by the root of its pivot until the end.
  R pivots[square] = {};
  int info = 0;
  Aligned<T>* buffers = dynamic_shared<T>() + slot * odd_pitch(2 * height * side);
#pragma unroll
  for (int phase = 0; phase < square; ++phase) {
#pragma unroll 1
    for (int place = 0; place < min(side, n - phase * side); ++place) {
      const int step = phase * side + place;
      Aligned<T>* column = buffers + (step & 1) * height * side;
      if (x == place) {
        T& candidate = mine[phase][phase];
        if (y == place && real_part(candidate) < noise_level(original[phase])) candidate = T{};
#pragma unroll
        for (int i = phase; i < height; ++i) store(column + y + i * side, mine[i][phase]);
      }
      __syncthreads();
      const R pivot = real_part(load<T>(column + step));
      if (!(pivot > 0) && info == 0) info = step + 1;
      if (x == place) pivots[phase] = pivot;
      // Scaling both factors by the root keeps them in range, even if the pivot is subnormal.
      const R inverse = reciprocal_root(pivot);
#pragma unroll
      for (int j = phase; j < square; ++j) {
        const T across = conjugate_if(true, times_real(load<T>(column + x + j * side), -inverse));
#pragma unroll
        for (int i = j; i < height; ++i) {
          const T down = times_real(load<T>(column + y + i * side), inverse);
          mine[i][j] =
              select(j > phase || x > place, multiply_add(down, across, mine[i][j]), mine[i][j]);
        }
      }
    }
  }
  if (!exists) return;

  Aligned<T>* out = address_of<T>(operands.out, matrix, first_step + y, first_step + x);
#pragma unroll
  for (int j = 0; j < square; ++j) {
    const R root = sqrt(pivots[j]), inverse = 1 / root;
#pragma unroll
    for (int i = is_panel ? square : 0; i < height; ++i) {
      T value = j < i || (j == i && x < y) ? times_real(mine[i][j], inverse) : T{};
      if (j == i && x == y) value = sdk::element_cast<T>(root);
      if (has_row(i) && x + j * side < n)
        store(out + offset_in_matrix(operands.out, down_by(i), j * side), value);
    }
  }
  // Each panel reports on its diagonal block, so the final launch reports only on the last block.
  if (x > 0 || y > 0 || blockIdx.y + 1 < gridDim.y) return;
  const bool failed_earlier =
      first_step > 0 && operands.has_info && *info_of(operands, matrix) != 0;
  if (!failed_earlier) report_info(operands, matrix, info > 0 ? first_step + info : 0);
}

}  // namespace

DeviceFunction<CholeskyArguments> cholesky_diagonal(oprack_dtype dtype, int threads,
                                                    size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(cholesky<T, false>, threads, shared_bytes); });
}

DeviceFunction<CholeskyArguments> cholesky_panel(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) {
    return DeviceFunction(cholesky<T, true>, staging_threads,
                          2 * (leaf_order + panel_rows) * sizeof(T));
  });
}

}  // namespace oprack::blas::cuda
