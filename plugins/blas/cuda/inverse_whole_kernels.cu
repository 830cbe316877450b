// Inverses of matrices that fit in the registers of part of a warp, or of one block.
#include "cuda/elimination.cuh"

namespace oprack::blas::cuda {
namespace {

// Moves a matrix between global memory and a row-major copy in shared memory. Lanes go along its
// dense axis; each group of lanes takes every `group_count`th line across it.
template <class T>
struct Stager {
  Aligned<T>* copy;
  int n, pitch;
  int lane, lane_count;
  int group, group_count;

  template <int lines_at_once>
  OPRACK_DEVICE void read(const Matrices& from, int64_t matrix) const {
    const Walk walk(from, matrix, pitch);
    with_same_kind<T>(from, [&](const auto* data) {
#pragma unroll 1
      for (int place = lane; place < n; place += lane_count) {
#pragma unroll 1
        for (int first = group; first < n; first += lines_at_once * group_count) {
          T values[lines_at_once];
#pragma unroll
          for (int i = 0; i < lines_at_once; ++i) {
            const int line = first + i * group_count;
            if (line < n) values[i] = load<T>(data + walk.global(line, place));
          }
#pragma unroll
          for (int i = 0; i < lines_at_once; ++i) {
            const int line = first + i * group_count;
            if (line < n) store(copy + walk.shared(line, place), values[i]);
          }
        }
      }
    });
  }

  OPRACK_DEVICE void write(const Matrices& to, int64_t matrix) const {
    const Walk walk(to, matrix, pitch);
    with_same_kind<T>(to, [&](auto* data) {
#pragma unroll 1
      for (int place = lane; place < n; place += lane_count) {
#pragma unroll 4
        for (int line = group; line < n; line += group_count) {
          store(data + walk.global(line, place), load<T>(copy + walk.shared(line, place)));
        }
      }
    });
  }

  struct Walk {
    int64_t first, across, along;
    int copy_across, copy_along;

    OPRACK_DEVICE Walk(const Matrices& operand, int64_t matrix, int pitch) {
      const bool by_rows = operand.is_row_major();
      first = operand.batch_offset(matrix);
      across = by_rows ? operand.row_stride : operand.column_stride;
      along = by_rows ? operand.column_stride : operand.row_stride;
      copy_across = by_rows ? pitch : 1;
      copy_along = by_rows ? 1 : pitch;
    }
    OPRACK_DEVICE int64_t global(int line, int place) const {
      return first + place * along + line * across;
    }
    OPRACK_DEVICE int shared(int line, int place) const {
      return line * copy_across + place * copy_along;
    }
  };
};

template <class T, int lanes>
constexpr int lane_kernel_threads = lanes * sizeof(T) > 256 ? 64 : 128;

// Short rows leave little to do between loads, so many blocks must be resident to hide them.
// 0 leaves that to the compiler.
template <class T, int lanes>
constexpr int lane_kernel_blocks = lanes <= 8 && sizeof(T) <= 8 ? 8 : 0;

// For n <= lanes. Each group of that many lanes has a matrix, and each lane a row.
template <class T, int lanes>
__global__ void __launch_bounds__(lane_kernel_threads<T, lanes>, lane_kernel_blocks<T, lanes>)
    invert_in_lanes(const __grid_constant__ InverseArguments arguments) {
  constexpr int groups = lane_kernel_threads<T, lanes> / lanes;
  constexpr int pitch = lanes + 1;
  using Registers = Rows<T, 1, lanes>;
  __shared__ Aligned<T> copies[groups][lanes * pitch];
  __shared__ int rows_of_steps[groups][lanes];

  const int n = arguments.n;
  const int row = threadIdx.x % lanes;
  const int group = threadIdx.x / lanes;
  const int64_t matrix = int64_t{blockIdx.x} * groups + group;
  const bool exists = matrix < arguments.batch;
  Aligned<T>* copy = copies[group];
  const Stager<T> stager{copy, n, pitch, row, lanes, 0, 1};
  if (exists) stager.template read<(lanes < 16 ? lanes : 16)>(arguments.a, matrix);
  __syncwarp();

  Registers mine;
  unsigned open = row < n;
#pragma unroll
  for (int j = 0; j < lanes; ++j) {
    mine.rows[0][j] = exists && open && j < n ? load<T>(copy + row * pitch + j) : T{};
  }

  int my_step = 0;
  int info = 0;
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    const Candidate best = best_lane<lanes>(mine.best_row(open).key);
    if (best.key == zero_pivot && info == 0) info = step + 1;
    const bool is_mine = best.place == row;
    if (is_mine) {
      rows_of_steps[group][step] = row;
      my_step = step;
      open = 0;
    }
    // A short row is quicker to shuffle, and a long one to pass through shared memory.
    if constexpr (lanes < warp_size) {
      typename Registers::Row pivot_row;
#pragma unroll
      for (int j = 0; j < lanes; ++j) {
        pivot_row[j] = from_lane<lanes>(mine.rows[0][j], best.place);
        mine.rows[0][j] = select(is_mine, T{}, mine.rows[0][j]);
      }
      mine.eliminate(pivot_row, reciprocal(pivot_row[0]), is_mine ? 0 : -1);
    } else {
      __shared__ typename Registers::Row pivot_rows[groups];
      if (is_mine) mine.take(0, pivot_rows[group]);
      __syncwarp();
      mine.eliminate(pivot_rows[group], reciprocal(pivot_rows[group][0]), is_mine ? 0 : -1);
      __syncwarp();
    }
  }
  __syncwarp();

#pragma unroll
  for (int j = 0; j < lanes; ++j) {
    const int step = j - (lanes - n);
    if (row < n && step >= 0) {
      store(copy + my_step * pitch + rows_of_steps[group][step], mine.rows[0][j]);
    }
  }
  __syncwarp();
  if (!exists) return;
  stager.write(arguments.out, matrix);
  if (row == 0) report_info(arguments, matrix, info);
}

constexpr int warp_columns = 8;

OPRACK_HOST_DEVICE constexpr int odd_pitch(int n) { return n | 1; }

// For n <= 32 height. A block has a matrix, each warp has `warp_columns` of its columns, and each
// lane has every 32nd row of those. One warp finds a step's multipliers, and all apply them.
template <class T, int height>
__global__ void __launch_bounds__(height* warp_size / warp_columns * warp_size)
    invert_in_block(const __grid_constant__ InverseArguments arguments) {
  constexpr int most_rows = height * warp_size;
  using Registers = Rows<T, height, warp_columns>;
  extern __shared__ Pack<f32> dynamic_memory[];
  __shared__ typename Registers::Row pivot_rows[most_rows / warp_columns];
  // Steps use these in turn, so that one barrier a step is enough.
  __shared__ Aligned<T> shared_multipliers[2][most_rows];
  __shared__ int row_of_step[most_rows];
  __shared__ int step_of_row[most_rows];
  __shared__ int info;

  const int n = arguments.n;
  const int pitch = odd_pitch(n);
  const int lane = threadIdx.x % warp_size;
  const int warp = threadIdx.x / warp_size;
  auto* copy = reinterpret_cast<Aligned<T>*>(dynamic_memory);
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
      const Candidate own = mine.best_row(open);
      const Candidate best = best_lane(own.key);
      if (best.place == lane) {
        mine.take(own.place, pivot_rows[warp]);
        row_of_step[step] = own.place * warp_size + lane;
        step_of_row[own.place * warp_size + lane] = step;
        if (best.key == zero_pivot && info == 0) info = step + 1;
      }
      __syncwarp();
      mine.find_multipliers(multipliers, reciprocal(pivot_rows[warp][0]),
                            best.place == lane ? own.place : -1);
#pragma unroll
      for (int i = 0; i < height; ++i) store(passed + i * warp_size, multipliers[i]);
    }
    __syncthreads();

    const int pivot_row = row_of_step[step];
    if (pivot_row % warp_size == lane) {
      open &= ~(1U << pivot_row / warp_size);
      if (!has_pivot_column) mine.take(pivot_row / warp_size, pivot_rows[warp]);
    }
#pragma unroll
    for (int i = 0; i < height; ++i) multipliers[i] = load<T>(passed + i * warp_size);
    __syncwarp();
    mine.step(multipliers, pivot_rows[warp], has_pivot_column);
    __syncwarp();
  }

#pragma unroll
  for (int j = 0; j < warp_columns; ++j) {
    const int step = warp * warp_columns + (j + n) % warp_columns;
#pragma unroll
    for (int i = 0; i < height; ++i) {
      const int row = i * warp_size + lane;
      if (row < n && step < n) {
        store(copy + step_of_row[row] * pitch + row_of_step[step], mine.rows[i][j]);
      }
    }
  }
  __syncthreads();
  stager.write(arguments.out, blockIdx.x);
  if (threadIdx.x == 0) report_info(arguments, blockIdx.x, info);
}

template <class T, int lanes>
WholeInverse in_lanes() {
  constexpr int threads = lane_kernel_threads<T, lanes>;
  return {{invert_in_lanes<T, lanes>, threads}, threads / lanes};
}

template <class T, int height>
WholeInverse in_block(int n) {
  constexpr size_t most_static_bytes = 8192;
  const size_t bytes = sizeof(T) * n * odd_pitch(n);
  if (bytes + most_static_bytes > shared_memory_limit()) return {};
  const int threads = static_cast<int>(sdk::ceil_div(n, warp_columns)) * warp_size;
  return {{invert_in_block<T, height>, threads, bytes}};
}

}  // namespace

WholeInverse whole_inverse(oprack_dtype dtype, int n) {
  return with_compute_type(dtype, [n]<class T>(T) -> WholeInverse {
    if (n <= 4) return in_lanes<T, 4>();
    if (n <= 8) return in_lanes<T, 8>();
    if (n <= 16) return in_lanes<T, 16>();
    if (n <= 32) return in_lanes<T, 32>();
    if (n <= 64) return in_block<T, 2>(n);
    if (n <= 96) return in_block<T, 3>(n);
    // Such a matrix of c128 would fill all of a multiprocessor's registers.
    if constexpr (!sdk::is_same<T, c128>) {
      if (n <= 128) return in_block<T, 4>(n);
    }
    return {};
  });
}

}  // namespace oprack::blas::cuda
