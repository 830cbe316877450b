// Small general systems, solved in shared memory by Gaussian elimination with partial pivoting on
// the augmented matrix [a b]. Rows are not swapped: each step records its pivot row instead.
#include "cuda/common/strips.cuh"
#include "cuda/factor/elimination.cuh"
#include "cuda/factor/kernels.hpp"

namespace oprack::blas::cuda {
namespace {

template <class T>
struct System {
  const Strips& strips;
  const Seat& seat;
  int n;
  Aligned<T>* matrix;
  PackedNoise* noise;  // column-major
  unsigned char* row_of_step;
  int steps[lane_rows] = {leaf_order, leaf_order};  // at which this lane's rows gave their pivots

  OPRACK_DEVICE Aligned<T>* at(int row, int column) const {
    return matrix + row * strips.a.pitch + column;
  }
  OPRACK_DEVICE bool has_row(int i) const { return seat.is_active && seat.row(i) < n; }

  // Subtracts a multiple of the pivot row from this lane's row i, in the team's share of the
  // columns from `first` on.
  OPRACK_DEVICE void subtract(int i, T multiplier, int pivot_row, int first) const {
    constexpr int run = team_columns;
    const int end = n + strips.width;
    Aligned<T>* mine = at(seat.row(i), 0);
    const Aligned<T>* pivots = at(pivot_row, 0);
#pragma unroll 1
    for (int column = first + seat.team * run; column < end; column += strips.teams * run) {
      T values[run];
#pragma unroll
      for (int j = 0; j < run; ++j) {
        if (column + j < end)
          values[j] = multiply_subtract(multiplier, load<T>(pivots + column + j),
                                        load<T>(mine + column + j));
      }
#pragma unroll
      for (int j = 0; j < run; ++j) {
        if (column + j < end) store(mine + column + j, values[j]);
      }
    }
  }

  OPRACK_DEVICE void keep_noise_levels() const {
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
      if (!has_row(i)) continue;
      for (int column = seat.team; column < n; column += strips.teams) {
        noise[column * n + seat.row(i)] = pack_noise(noise_level(load<T>(at(seat.row(i), column))));
      }
    }
    __syncthreads();
  }

  // Reduces a to U. Returns the position of the first zero pivot, counted from 1, or else 0.
  OPRACK_DEVICE int eliminate() {
    int info = 0;
    for (int step = 0; step < n; ++step) {
      T candidates[lane_rows];
      Candidate own;
#pragma unroll
      for (int i = 0; i < lane_rows; ++i) {
        if (!has_row(i) || steps[i] < step) continue;
        candidates[i] = without_noise(load<T>(at(seat.row(i), step)),
                                      unpack_noise<T>(noise[step * n + seat.row(i)]));
        own.consider(pivot_key(candidates[i]), seat.row(i));
      }
      const Candidate best = best_lane(own.key, strips.lanes);
      const int pivot_row = from_lane(own.place, best.place, strips.lanes);
      if (best.key == zero_pivot && info == 0) info = step + 1;
      if (seat.is_active) {
        if (seat.team == 0 && seat.lane == 0) row_of_step[step] = pivot_row;
        const PivotDivision<T> over_pivot(load<T>(at(pivot_row, step)));
#pragma unroll
        for (int i = 0; i < lane_rows; ++i) {
          if (seat.row(i) == pivot_row) steps[i] = step;
          if (has_row(i) && steps[i] > step)
            subtract(i, over_pivot(candidates[i]), pivot_row, step + 1);
        }
      }
      __syncthreads();
    }
    return info;
  }

  // Back substitution. A team uses only its own columns of b, so it needs no block-wide barrier.
  OPRACK_DEVICE void substitute() const {
    const bool has_columns = seat.is_active && seat.team * team_columns < strips.width;
    for (int step = n - 1; step >= 0; --step) {
      const int pivot_row = row_of_step[step];
      for (int index = seat.lane; has_columns; index += strips.lanes) {
        const int column =
            (index / team_columns * strips.teams + seat.team) * team_columns + index % team_columns;
        if (column >= strips.width) break;
        Aligned<T>* x = at(pivot_row, n + column);
        store(x, divide(load<T>(x), load<T>(at(pivot_row, step))));
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < lane_rows; ++i) {
        if (has_columns && steps[i] < step)
          subtract(i, load<T>(at(seat.row(i), step)), pivot_row, n);
      }
      __syncwarp();
    }
    __syncthreads();
  }
};

template <class T>
__global__ void __launch_bounds__(staging_threads)
    solve(const __grid_constant__ SystemArguments arguments) {
  __shared__ StagedBatch batch;
  __shared__ unsigned char rows_of_steps[lane_rows * staging_threads];
  const FactorOperands& operands = arguments.operands;
  const Strips& strips = arguments.strips;
  const int n = operands.n;
  const int present =
      batch.locate(operands.batch, strips.count, operands.a, arguments.b, operands.out);
  const Seat seat(strips, present);
  const int64_t first = int64_t{blockIdx.y} * strips.width;
  const int width = static_cast<int>(min(strips.columns - first, int64_t{strips.width}));
  Aligned<T>* copies = dynamic_shared<T>();
  StagedOperand<T>{strips.a, operands.a, batch.offsets[0], present}.fetch(copies);
  StagedOperand<T>{strips.b, arguments.b, batch.offsets[1], present, first, width}.fetch(copies +
                                                                                         n);
  await_staging();

  auto* noise = reinterpret_cast<PackedNoise*>(copies + strips.count * strips.a.area);
  System<T> system{strips,
                   seat,
                   n,
                   copies + seat.matrix * strips.a.area,
                   noise + seat.matrix * n * n,
                   rows_of_steps + seat.matrix * n};
  system.keep_noise_levels();
  const int info = system.eliminate();
  system.substitute();
  StagedOperand<T>{strips.out, operands.out, batch.offsets[2], present, first, width}.for_each(
      [&](int matrix, int row, int column, Aligned<T>* address) {
        const Aligned<T>* source =
            copies + matrix * strips.a.area + rows_of_steps[matrix * n + row] * strips.a.pitch;
        *address = source[n + column];
      });
  if (seat.is_active && seat.team == 0 && seat.lane == 0 && blockIdx.y == 0) {
    report_info(operands, int64_t{blockIdx.x} * strips.count + seat.matrix, info);
  }
}

}  // namespace

DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(solve<T>, threads, shared_bytes); });
}

}  // namespace oprack::blas::cuda
