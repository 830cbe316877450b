// Unblocked Gauss-Jordan inverses of matrices that fit in the registers of part of a warp, or of
// one block. A matrix passes through shared memory on its way in and out, which coalesces the
// global accesses and undoes the row permutation. Meanwhile that copy gives the pivots' noise
// levels.
#include "cuda/factor/elimination.cuh"
#include "cuda/factor/kernels.hpp"
#include "cuda/factor/register_staging.cuh"

namespace oprack::blas::cuda {
namespace {

template <class T, int lanes, int height>
struct LaneShape {
  static constexpr int size = lanes * height;
  static constexpr int thread_bytes = height * size * sizeof(T);
  static constexpr int threads = thread_bytes > 256 ? 64 : 128;
  static constexpr int groups = threads / lanes;
  // With short rows there is little arithmetic, so many resident blocks are needed to hide the
  // latency of loads. 0 leaves the number to the compiler.
  static constexpr int blocks = thread_bytes <= 64 ? 8 : 0;
};

// For n <= lanes x height. Each group of `lanes` lanes has a matrix, and each lane `height` rows.
template <class T, int lanes, int height>
__global__ void __launch_bounds__(LaneShape<T, lanes, height>::threads,
                                  LaneShape<T, lanes, height>::blocks)
    invert_in_lanes(const __grid_constant__ RegisterInverseArguments whole) {
  using Shape = LaneShape<T, lanes, height>;
  constexpr int size = Shape::size;
  constexpr int groups_in_warp = warp_size / lanes;
  using Registers = Rows<T, height, size>;
  __shared__ Aligned<T> copies[Shape::groups * size * odd_pitch(size)];
  __shared__ int rows_of_steps[Shape::groups][size];

  const FactorOperands& arguments = whole.operands;
  const int n = arguments.n;
  const int pitch = odd_pitch(n);
  const int lane = threadIdx.x % lanes;
  const int group = threadIdx.x / lanes;
  const int64_t matrix = int64_t{blockIdx.x} * Shape::groups + group;
  const bool exists = matrix < arguments.batch;
  Aligned<T>* copy = copies + group * n * pitch;
  const Stager<T> stager{copy, n, pitch, lane, lanes, 0, 1};
  const int64_t first_in_warp = matrix - group % groups_in_warp;
  const PackedStager<T, height * size> packed{
      copies + (group & -groups_in_warp) * n * pitch, whole.padding, first_in_warp * n * n,
      static_cast<int>(min(arguments.batch - first_in_warp, int64_t{groups_in_warp})) * n * n};
  if (whole.is_packed) {
    packed.read(arguments.a);
  } else if (exists) {
    stager.template read<(size < 16 ? size : 16)>(arguments.a, matrix);
  }
  __syncwarp();

  Registers mine;
  unsigned open = 0;
#pragma unroll
  for (int i = 0; i < height; ++i) {
    const int row = i * lanes + lane;
    if (row < n) open |= 1U << i;
#pragma unroll
    for (int j = 0; j < size; ++j) {
      mine.rows[i][j] = exists && row < n && j < n ? load<T>(copy + row * pitch + j) : T{};
    }
  }

  T pivots[height];
  int steps[height];
  int info = 0;
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    const Candidate own = mine.best_row(open, [&](int i) {
      return noise_level(load<T>(copy + (i * lanes + lane) * pitch + step));
    });
    const Candidate best = best_lane(own.key, lanes);
    if (best.key == zero_pivot && info == 0) info = step + 1;
    const int taken = best.place == lane ? own.place : -1;
    if (taken >= 0) rows_of_steps[group][step] = taken * lanes + lane;
    const auto eliminate = [&](const typename Registers::Row& pivot_row) {
      T multipliers[height];
      mine.find_multipliers(multipliers, pivot_row[0], taken);
      mine.subtract(multipliers, pivot_row);
      mine.bring_in_identity(multipliers, taken);
#pragma unroll
      for (int i = 0; i < height; ++i) {
        if (i != taken) continue;
        pivots[i] = pivot_row[0];
        steps[i] = step;
        open &= ~(1U << i);
      }
    };
    // Shuffles broadcast a short row faster, and shared memory a long row.
    if constexpr (lanes < warp_size) {
      typename Registers::Row pivot_row;
#pragma unroll
      for (int j = 0; j < size; ++j) {
        T offered = mine.rows[0][j];
#pragma unroll
        for (int i = 1; i < height; ++i) offered = select(own.place == i, mine.rows[i][j], offered);
        pivot_row[j] = from_lane(offered, best.place, lanes);
      }
      eliminate(pivot_row);
    } else {
      __shared__ typename Registers::Row pivot_rows[Shape::groups];
      mine.copy(taken, pivot_rows[group]);
      __syncwarp();
      eliminate(pivot_rows[group]);
      __syncwarp();
    }
  }
  __syncwarp();

  T inverses[height];
#pragma unroll
  for (int i = 0; i < height; ++i) inverses[i] = reciprocal(pivots[i]);
#pragma unroll
  for (int j = 0; j < size; ++j) {
    const int step = j - (size - n);
    if (step < 0) continue;
    const int column = rows_of_steps[group][step];
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (i * lanes + lane < n)
        store(copy + steps[i] * pitch + column, multiply(inverses[i], mine.rows[i][j]));
    }
  }
  __syncwarp();
  if (whole.is_packed) {
    packed.write(arguments.out);
  } else if (exists) {
    stager.write(arguments.out, matrix);
  }
  if (exists && lane == 0) report_info(arguments, matrix, info);
}

constexpr int warp_columns = 8;

// For n <= 32 height. A block has a matrix, each warp has `warp_columns` of its columns, and each
// lane has every 32nd row of those. One warp finds a step's multipliers, and all apply them.
template <class T, int height>
__global__ void __launch_bounds__(height* warp_size / warp_columns * warp_size)
    invert_in_block(const __grid_constant__ RegisterInverseArguments whole) {
  const FactorOperands& arguments = whole.operands;
  constexpr int most_rows = height * warp_size;
  using Registers = Rows<T, height, warp_columns>;
  __shared__ typename Registers::Row pivot_rows[most_rows / warp_columns];
  __shared__ Aligned<T> pivot_of_row[most_rows];
  // These are double-buffered, so that each step needs only one barrier.
  __shared__ Aligned<T> shared_multipliers[2][most_rows];
  __shared__ int row_of_step[most_rows];
  __shared__ int step_of_row[most_rows];
  __shared__ int info;

  const int n = arguments.n;
  const int pitch = odd_pitch(n);
  const int lane = threadIdx.x % warp_size;
  const int warp = threadIdx.x / warp_size;
  Aligned<T>* copy = dynamic_shared<T>();
  const Stager<T> stager{copy, n, pitch, lane, warp_size, warp, int(blockDim.x / warp_size)};
  stager.template read<warp_columns>(arguments.a, blockIdx.x);
  if (threadIdx.x == 0) info = 0;
  __syncthreads();

  Registers mine;
  unsigned open = 0;
#pragma unroll
  for (int i = 0; i < height; ++i) {
    const int row = i * warp_size + lane;
    if (row < n) open |= 1U << i;
#pragma unroll
    for (int j = 0; j < warp_columns; ++j) {
      const int column = warp * warp_columns + j;
      mine.rows[i][j] = row < n && column < n ? load<T>(copy + row * pitch + column) : T{};
    }
  }

#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    const bool has_pivot_column = step / warp_columns == warp;
    Aligned<T>* passed = shared_multipliers[step % 2] + lane;
    T multipliers[height];
    if (has_pivot_column) {
      const Candidate own = mine.best_row(open, [&](int i) {
        return noise_level(load<T>(copy + min(i * warp_size + lane, n - 1) * pitch + step));
      });
      const Candidate best = best_lane(own.key);
      if (best.place == lane) {
        mine.copy(own.place, pivot_rows[warp]);
        row_of_step[step] = own.place * warp_size + lane;
        step_of_row[own.place * warp_size + lane] = step;
        if (best.key == zero_pivot && info == 0) info = step + 1;
      }
      __syncwarp();
      const T pivot = pivot_rows[warp][0];
      mine.find_multipliers(multipliers, pivot, best.place == lane ? own.place : -1);
#pragma unroll
      for (int i = 0; i < height; ++i) store(passed + i * warp_size, multipliers[i]);
      if (best.place == lane) store(pivot_of_row + own.place * warp_size + lane, pivot);
    }
    __syncthreads();

    const int pivot_row = row_of_step[step];
    const int taken = pivot_row % warp_size == lane ? pivot_row / warp_size : -1;
    if (taken >= 0) {
      open &= ~(1U << taken);
      if (!has_pivot_column) mine.copy(taken, pivot_rows[warp]);
    }
#pragma unroll
    for (int i = 0; i < height; ++i) multipliers[i] = load<T>(passed + i * warp_size);
    __syncwarp();
    mine.subtract(multipliers, pivot_rows[warp]);
    if (has_pivot_column) mine.bring_in_identity(multipliers, taken);
    __syncwarp();
  }

#pragma unroll
  for (int i = 0; i < height; ++i) {
    const int row = i * warp_size + lane;
    if (row >= n) continue;
    const T inverse = reciprocal(load<T>(pivot_of_row + row));
    Aligned<T>* result = copy + step_of_row[row] * pitch;
#pragma unroll
    for (int j = 0; j < warp_columns; ++j) {
      const int step = warp * warp_columns + (j + n) % warp_columns;
      if (step < n) store(result + row_of_step[step], multiply(inverse, mine.rows[i][j]));
    }
  }
  __syncthreads();
  stager.write(arguments.out, blockIdx.x);
  if (threadIdx.x == 0) report_info(arguments, blockIdx.x, info);
}

template <class T, int lanes, int height = 1>
RegisterInverse in_lanes() {
  using Shape = LaneShape<T, lanes, height>;
  return {{invert_in_lanes<T, lanes, height>, Shape::threads}, Shape::groups};
}

template <class T, int height>
RegisterInverse in_block(int n) {
  constexpr size_t most_static_bytes = 9216;
  const size_t bytes = sizeof(T) * n * odd_pitch(n);
  if (bytes + most_static_bytes > shared_memory_limit()) return {};
  const int threads = static_cast<int>(sdk::ceil_div(n, warp_columns)) * warp_size;
  return {{invert_in_block<T, height>, threads, bytes}};
}

}  // namespace

RegisterInverse register_inverse(oprack_dtype dtype, int n) {
  return with_compute_type(dtype, [n]<class T>(T) -> RegisterInverse {
    // Giving a lane two rows halves the shuffles, if it has the registers for them.
    if (n <= 4) return in_lanes<T, 2, 2>();
    if (n <= 8) return in_lanes<T, 4, 2>();
    constexpr int height = sizeof(T) <= 8 ? 2 : 1;
    if (n <= 16) return in_lanes<T, 16 / height, height>();
    if (n <= 32) return in_lanes<T, 32>();
    if (n <= 64) return in_block<T, 2>(n);
    if (n <= 96) return in_block<T, 3>(n);
    // A c128 matrix of this order would fill all of a multiprocessor's registers.
    if constexpr (!sdk::is_same<T, c128>) {
      if (n <= 128) return in_block<T, 4>(n);
    }
    return {};
  });
}

}  // namespace oprack::blas::cuda
