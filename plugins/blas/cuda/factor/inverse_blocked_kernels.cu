// Blocked elimination outside its panels: copies to and from the workspace, and updates.
//
// Steps taken on their own columns leave a matrix P there. Applying them to other columns is then a
// product: clear the pivot rows, and add P times those rows as they were.
#include <cuda_pipeline_primitives.h>

#include "cuda/factor/blocked_workspace.cuh"

namespace oprack::blas::cuda {
namespace {

constexpr int transfer_threads = 256;

OPRACK_DEVICE int line_of_warp() { return (blockIdx.x * blockDim.x + threadIdx.x) / warp_size; }

// Moves the elements of a line with a warp, a few at a time so that their loads overlap.
template <class T, class Read, class Write>
OPRACK_DEVICE void move_line(int length, Read read, Write write) {
  constexpr int run = 4;
  for (int first = threadIdx.x % warp_size; first < length; first += run * warp_size) {
    T values[run];
#pragma unroll
    for (int i = 0; i < run; ++i) values[i] = read(min(first + i * warp_size, length - 1));
#pragma unroll
    for (int i = 0; i < run; ++i) {
      if (first + i * warp_size < length) write(first + i * warp_size, values[i]);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(transfer_threads)
    load_matrices(const __grid_constant__ TransferArguments arguments) {
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Matrices& a = arguments.operands.a;
  const int row = line_of_warp();
  if (row >= space.n) return;
  const int64_t matrix = min(arguments.first_matrix + blockIdx.z, arguments.operands.batch - 1);
  const int64_t first = a.batch_offset(matrix) + row * a.row_stride;
  with_same_kind<T>(a, [&](const auto* data) {
    move_line<T>(
        (space.n + update_columns - 1) / update_columns * update_columns,
        [&](int j) { return j < space.n ? load<T>(data + first + j * a.column_stride) : T{}; },
        [&](int j, T value) { store(space.template at<Aligned<T>>(row, j), value); });
  });
  if (threadIdx.x % warp_size != 0) return;
  space.step_of_row[row] = -1;
  if (row == 0) *space.first_zero_pivot = 0;
}

template <class T>
__global__ void __launch_bounds__(transfer_threads)
    store_inverses(const __grid_constant__ TransferArguments arguments) {
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Matrices& out = arguments.operands.out;
  const int64_t matrix = arguments.first_matrix + blockIdx.z;
  const int line = line_of_warp();
  if (line >= space.n) return;
  const bool by_rows = out.is_row_major();
  const int64_t first =
      out.batch_offset(matrix) + line * (by_rows ? out.row_stride : out.column_stride);
  const int64_t along = by_rows ? out.column_stride : out.row_stride;
  const int fixed = (by_rows ? space.row_of_step : space.step_of_row)[line];
  const int* moving = by_rows ? space.step_of_row : space.row_of_step;
  with_same_kind<T>(out, [&](auto* data) {
    move_line<T>(
        space.n,
        [&](int j) {
          const int other = moving[j];
          return load<T>(
              space.template at<Aligned<T>>(by_rows ? fixed : other, by_rows ? other : fixed));
        },
        [&](int j, T value) { store(data + first + j * along, value); });
  });
}

__global__ void report(const __grid_constant__ TransferArguments arguments) {
  report_info(arguments.operands, arguments.first_matrix + blockIdx.z,
              arguments.state.first_zero_pivot[blockIdx.z]);
}

template <class T>
__global__ void __launch_bounds__(transfer_threads) gather(const StepArguments arguments) {
  const Workspace<T> space(arguments.state, blockIdx.z);
  space.keep_pivot_rows(arguments, space.row_of_step + arguments.steps.begin);
}

template <class T>
__global__ void __launch_bounds__(transfer_threads) lift(const LiftArguments arguments) {
  constexpr int pack = Pack<T>::size;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const int row = blockIdx.x;
  auto* multipliers = static_cast<Aligned<T>*>(arguments.multipliers) +
                      (int64_t{blockIdx.z} * space.n + row) * wide_steps;
  for (int j = threadIdx.x; j < steps.size(); j += transfer_threads) {
    multipliers[j] = *space.template at<Aligned<T>>(row, steps.begin + j);
  }
  const int step = space.step_of_row[row];
  if (!steps.holds(step)) return;
  T* pivot_row = static_cast<T*>(arguments.pivot_rows) +
                 (int64_t{blockIdx.z} * wide_steps + step - steps.begin) * space.pitch;
  for (int column = threadIdx.x * pack; column < space.pitch; column += transfer_threads * pack) {
    // Zeros in the steps' own columns let one product serve all columns.
    Pack<T> moved{};
    if (!steps.holds(column)) {
      moved = *space.template at<Pack<T>>(row, column);
      *space.template at<Pack<T>>(row, column) = Pack<T>{};
    }
    *reinterpret_cast<Pack<T>*>(pivot_row + column) = moved;
  }
}

// The rows at the top that gave no pivot go, in order, to the places that pivot rows leave.
template <class T>
__global__ void __launch_bounds__(transfer_threads) swap_rows(const StepArguments arguments) {
  constexpr int warps = transfer_threads / warp_size;
  constexpr int run = update_columns / warps;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const int lane = threadIdx.x % warp_size;
  const int pivot_row = lane < steps.size() ? space.row_of_step[steps.begin + lane] : -1;
  const unsigned staying =
      __reduce_or_sync(all_lanes, steps.holds(pivot_row) ? 1U << (pivot_row - steps.begin) : 0);
  const unsigned arriving = __ballot_sync(all_lanes, pivot_row >= steps.end);
  unsigned leaving = ~staying;
  for (int rank = __popc(arriving & ((1U << lane) - 1)); rank > 0; --rank) leaving &= leaving - 1;
  const int displaced_row = steps.begin + __ffs(leaving) - 1;

  const int column = arguments.columns.begin + blockIdx.x * update_columns + lane;
  const auto at = [&](int row) { return space.template at<Aligned<T>>(row, column); };
  const auto index_of = [](int i) { return static_cast<int>(i * warps + threadIdx.x / warp_size); };
  const bool exists = column < arguments.columns.end;
  int sources[run];
  Aligned<T> rising[run], sinking[run];
#pragma unroll
  for (int i = 0; i < run; ++i) {
    sources[i] = from_lane(pivot_row, index_of(i));
    const int displaced = from_lane(displaced_row, index_of(i));
    if (exists && sources[i] >= 0) rising[i] = *at(sources[i]);
    if (exists && sources[i] >= steps.end) sinking[i] = *at(displaced);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < run; ++i) {
    if (exists && sources[i] >= 0) *at(steps.begin + index_of(i)) = rising[i];
    if (exists && sources[i] >= steps.end) *at(sources[i]) = sinking[i];
  }
}

template <class T>
struct UpdateTile {
  static constexpr int pack = Pack<T>::size;
  static constexpr int threads_across = 8;
  static constexpr int threads_down = 16;
  static constexpr int threads = threads_across * threads_down;
  static constexpr int thread_rows = sdk::is_complex<T> ? 4 : 8;
  static constexpr int thread_packs = update_columns / pack / threads_across;
  static constexpr int rows = threads_down * thread_rows;
  static constexpr int depth = sizeof(T) > 8 ? 16 : 32;

  Pack<T> multipliers[rows][depth / pack + 1];
  Pack<T> pivot_rows[depth][update_columns / pack];

  // Takes the first `depth` of the steps. Whatever lies past them reads as 0.
  OPRACK_DEVICE void fill(const Workspace<T>& space, int top, int left, Range steps) {
    const auto copy = [](Pack<T>& to, const Pack<T>* from, bool exists) {
      if (exists) {
        __pipeline_memcpy_async(&to, from, sizeof to);
      } else {
        to = Pack<T>{};
      }
    };
#pragma unroll
    for (int first = 0; first < rows * (depth / pack); first += threads) {
      const int i = (first + threadIdx.x) / (depth / pack);
      const int j = (first + threadIdx.x) % (depth / pack);
      const int step = steps.begin + j * pack;
      copy(multipliers[i][j], space.template at<Pack<T>>(top + i, step),
           top + i < space.n && step < steps.end);
    }
#pragma unroll
    for (int first = 0; first < depth * (update_columns / pack); first += threads) {
      const int i = (first + threadIdx.x) / (update_columns / pack);
      const int j = (first + threadIdx.x) % (update_columns / pack);
      copy(pivot_rows[i][j], space.in_pivot_row(steps.begin + i, left + j * pack),
           steps.begin + i < steps.end);
    }
    __pipeline_commit();
  }
};

// The grid's first axis runs over the tiles of `columns` that hold any column outside `steps`.
template <class T>
__global__ void __launch_bounds__(UpdateTile<T>::threads) update(const StepArguments arguments) {
  using Tile = UpdateTile<T>;
  __shared__ Tile tile;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const int top = blockIdx.y * Tile::rows;
  int left = arguments.columns.begin + blockIdx.x * update_columns;
  if (left >= steps.begin) left += steps.size() / update_columns * update_columns;
  const int x = threadIdx.x % Tile::threads_across;
  const int y = threadIdx.x / Tile::threads_across;

  Pack<T> totals[Tile::thread_rows][Tile::thread_packs];
  const auto for_each_pack = [&](auto action) {
#pragma unroll
    for (int i = 0; i < Tile::thread_rows; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::thread_packs; ++j) {
        const int row = top + i * Tile::threads_down + y;
        const int column = left + (j * Tile::threads_across + x) * Tile::pack;
        action(totals[i][j], row, column, row < space.n && !steps.holds(column));
      }
    }
  };

  tile.fill(space, top, left, steps);
  for_each_pack([&](Pack<T>& total, int row, int column, bool is_updated) {
    total = is_updated ? *space.template at<Pack<T>>(row, column) : Pack<T>{};
  });
  for_each_pack([&](Pack<T>& total, int row, int, bool) {
    if (steps.holds(space.step_of_row[min(row, space.n - 1)])) total = Pack<T>{};
  });

  for (Range rest = steps;;) {
    __pipeline_wait_prior(0);
    __syncthreads();
    const int packs = (min(rest.size(), Tile::depth) + Tile::pack - 1) / Tile::pack;
#pragma unroll 2
    for (int k = 0; k < packs; ++k) {
      Pack<T> multipliers[Tile::thread_rows];
#pragma unroll
      for (int i = 0; i < Tile::thread_rows; ++i) {
        multipliers[i] = tile.multipliers[i * Tile::threads_down + y][k];
      }
#pragma unroll
      for (int within = 0; within < Tile::pack; ++within) {
#pragma unroll
        for (int j = 0; j < Tile::thread_packs; ++j) {
          const Pack<T> pivots =
              tile.pivot_rows[k * Tile::pack + within][j * Tile::threads_across + x];
#pragma unroll
          for (int i = 0; i < Tile::thread_rows; ++i) {
#pragma unroll
            for (int e = 0; e < Tile::pack; ++e) {
              totals[i][j].at[e] =
                  multiply_add(multipliers[i].at[within], pivots.at[e], totals[i][j].at[e]);
            }
          }
        }
      }
    }
    rest.begin += Tile::depth;
    if (rest.size() <= 0) break;
    __syncthreads();
    tile.fill(space, top, left, rest);
  }

  for_each_pack([&](const Pack<T>& total, int row, int column, bool is_updated) {
    if (is_updated) *space.template at<Pack<T>>(row, column) = total;
  });
}

}  // namespace

BlockedInverse blocked_inverse(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) {
    BlockedInverse functions;
    functions.load = {load_matrices<T>, transfer_threads};
    functions.store = {store_inverses<T>, transfer_threads};
    functions.gather = {gather<T>, transfer_threads};
    functions.update = {update<T>, UpdateTile<T>::threads};
    functions.update_rows = UpdateTile<T>::rows;
    functions.lift = {lift<T>, transfer_threads};
    functions.swap = {swap_rows<T>, transfer_threads};
    functions.report = {report, 1};
    return functions;
  });
}

}  // namespace oprack::blas::cuda
