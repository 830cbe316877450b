// Blocked elimination outside its panels: the copies to and from the workspace, LU's row swaps, and
// Gauss-Jordan's substitution and update. blocked_kernels.hpp describes the algorithm.
#include "cuda/common/staging.cuh"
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
        padded_order(space.n),
        [&](int j) { return j < space.n ? load<T>(data + first + j * a.column_stride) : T{}; },
        [&](int j, T value) {
          store(space.at(row, j), value);
          *space.noise_at(row, j) = pack_noise(noise_level(value));
        });
  });
  if (threadIdx.x % warp_size != 0) return;
  space.original_row[row] = row;
  space.step_of_row[row] = -1;
  if (row == 0) *space.first_zero_pivot = 0;
}

// Undoes the permutation, and divides each row by its pivot.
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
          return multiply(load<T>(space.reciprocals + (by_rows ? line : j)),
                          load<T>(space.at(by_rows ? fixed : other, by_rows ? other : fixed)));
        },
        [&](int j, T value) { store(data + first + j * along, value); });
  });
}

__global__ void report(const __grid_constant__ TransferArguments arguments) {
  report_info(arguments.operands, arguments.first_matrix + blockIdx.z,
              arguments.state.first_zero_pivot[blockIdx.z]);
}

// The pivot rows must end up consistent with W. gemm sums in another order than trsm, so letting it
// repeat the substitution would leave rounding errors of the size of R in rows that may be far
// smaller. So each pivot row is cleared, and its multipliers are changed to add its row of W back.
template <class T>
__global__ void __launch_bounds__(transfer_threads) gather(const StepArguments arguments) {
  constexpr int pack = Pack<T>::size;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const int step = steps.begin + blockIdx.x;
  const int row = space.row_of_step[step];
  for (int earlier = steps.begin + threadIdx.x; earlier <= step; earlier += transfer_threads) {
    store(space.multiplier_at(earlier, row), from_parts<T>(earlier == step ? -1 : 0));
  }
  for (int column = threadIdx.x * pack; column < space.pitch; column += transfer_threads * pack) {
    // With zeros in the steps' own columns, one product can cover the columns on both sides.
    Pack<T> moved{};
    if (!steps.holds(column)) {
      moved = *space.template at<Pack<T>>(row, column);
      *space.template at<Pack<T>>(row, column) = Pack<T>{};
    }
    *space.pivot_row_at(step, column) = moved;
  }
}

// The top rows that gave no pivot move, in order, to the places that the pivot rows leave.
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
  if (blockIdx.x == 0 && threadIdx.x < warp_size && pivot_row >= steps.end) {
    space.original_row[pivot_row] = space.original_row[displaced_row];
  }

  const int column = arguments.columns.begin + blockIdx.x * update_columns + lane;
  const auto at = [&](int row) { return space.at(row, column); };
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

// The first column of the block's tile. The grid's first axis covers the tiles of `columns`, except
// for those that lie wholly inside `steps`.
OPRACK_DEVICE int left_of_tile(const StepArguments& arguments) {
  const int left = arguments.columns.begin + blockIdx.x * update_columns;
  if (left < arguments.steps.begin) return left;
  return left + arguments.steps.size() / update_columns * update_columns;
}

// Each group of `lanes` lanes has one pack of columns, and deals its rows out cyclically. Step t
// shuffles row t to the group, and every later row subtracts its multiple.
template <class T>
struct Substitution {
  static constexpr int pack = Pack<T>::size;
  static constexpr int lanes = 8;
  static constexpr int threads = lanes * update_columns / pack;
  static constexpr int pitch = block_steps + pack;  // of L; the padding avoids bank conflicts
  static constexpr size_t shared_bytes = sizeof(T) * block_steps * pitch;

  // For at most `height` x `lanes` steps.
  template <int height>
  static OPRACK_DEVICE void run(const Workspace<T>& space, Range steps, int left) {
    constexpr int packs = height * lanes / pack;
    Aligned<T>* triangle = dynamic_shared<T>();
    for (int item = threadIdx.x; item < steps.size() * packs; item += threads) {
      const int i = item / packs, j = item % packs * pack;
      if (j >= i) continue;
      __pipeline_memcpy_async(triangle + i * pitch + j,
                              space.triangle_at(steps.begin + i, steps.begin + j), sizeof(Pack<T>));
    }
    const int lane = threadIdx.x % lanes;
    const int column = left + threadIdx.x / lanes * pack;
    const auto step_of = [&](int i) { return steps.begin + i * lanes + lane; };
    Pack<T> rows[height];
#pragma unroll
    for (int i = 0; i < height; ++i) {
      const int row = space.row_of_step[min(step_of(i), steps.end - 1)];
      rows[i] = *space.template at<Pack<T>>(row, column);
    }
    await_staging();

    // Rows past the last step compute with unset parts of L. They reach no other row.
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (i * lanes >= steps.size()) break;
#pragma unroll 2
      for (int owner = 0; owner < lanes; ++owner) {
        Pack<T> finished;
#pragma unroll
        for (int e = 0; e < pack; ++e) finished.at[e] = from_lane(rows[i].at[e], owner, lanes);
#pragma unroll
        for (int below = i; below < height; ++below) {
          const T factor = load<T>(triangle + (below * lanes + lane) * pitch + i * lanes + owner);
#pragma unroll
          for (int e = 0; e < pack; ++e) {
            T& value = rows[below].at[e];
            value = select(below > i || lane > owner,
                           multiply_subtract(factor, finished.at[e], value), value);
          }
        }
      }
      if (step_of(i) < steps.end) *space.pivot_row_at(step_of(i), column) = rows[i];
    }
  }
};

template <class T>
__global__ void __launch_bounds__(Substitution<T>::threads)
    substitute(const StepArguments arguments) {
  constexpr int height = block_steps / Substitution<T>::lanes;
  const Workspace<T> space(arguments.state, blockIdx.z);
  if (arguments.steps.size() > block_steps / 2) {
    Substitution<T>::template run<height>(space, arguments.steps, left_of_tile(arguments));
  } else {
    Substitution<T>::template run<height / 2>(space, arguments.steps, left_of_tile(arguments));
  }
}

// The shared memory of an update: `depth` steps of M and of W.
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

  Pack<T> multipliers[depth][rows / pack];
  Pack<T> pivot_rows[depth][update_columns / pack];

  // Starts loading the first `depth` of the steps. Whatever lies outside the matrix is left unset.
  OPRACK_DEVICE void fill(const Workspace<T>& space, int top, int left, Range steps) {
#pragma unroll
    for (int first = 0; first < depth * (rows / pack); first += threads) {
      const int k = (first + threadIdx.x) / (rows / pack);
      const int i = (first + threadIdx.x) % (rows / pack);
      if (k >= steps.size() || top + i * pack >= space.n) continue;
      __pipeline_memcpy_async(&multipliers[k][i],
                              space.multiplier_at(steps.begin + k, top + i * pack),
                              sizeof(Pack<T>));
    }
#pragma unroll
    for (int first = 0; first < depth * (update_columns / pack); first += threads) {
      const int k = (first + threadIdx.x) / (update_columns / pack);
      const int j = (first + threadIdx.x) % (update_columns / pack);
      if (k >= steps.size()) continue;
      __pipeline_memcpy_async(
          &pivot_rows[k][j], space.pivot_row_at(steps.begin + k, left + j * pack), sizeof(Pack<T>));
    }
    __pipeline_commit();
  }
};

// Each total starts from the old element and subtracts the steps in order, as `substitute` does.
// A pivot row therefore passes through exactly its row of W, on which the accuracy depends. Equal
// rows also stay equal, and cancel exactly when one of them gives a pivot.
template <class T>
__global__ void __launch_bounds__(UpdateTile<T>::threads) update(const StepArguments arguments) {
  using Tile = UpdateTile<T>;
  __shared__ Tile tile;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const int top = blockIdx.y * Tile::rows;
  const int left = left_of_tile(arguments);
  const int x = threadIdx.x % Tile::threads_across;
  const int y = threadIdx.x / Tile::threads_across;

  Pack<T> totals[Tile::thread_rows][Tile::thread_packs];
  const auto for_each_pack = [&](auto action) {
#pragma unroll
    for (int i = 0; i < Tile::thread_rows; ++i) {
#pragma unroll
      for (int j = 0; j < Tile::thread_packs; ++j) {
        const int row =
            top + (i / Tile::pack * Tile::threads_down + y) * Tile::pack + i % Tile::pack;
        const int column = left + (j * Tile::threads_across + x) * Tile::pack;
        action(totals[i][j], row, column, row < space.n && !steps.holds(column));
      }
    }
  };

  tile.fill(space, top, left, steps);
  for_each_pack([&](Pack<T>& total, int row, int column, bool is_updated) {
    total = is_updated ? *space.template at<Pack<T>>(row, column) : Pack<T>{};
  });
  for (Range rest = steps;;) {
    __pipeline_wait_prior(0);
    __syncthreads();
    const int depth = min(rest.size(), Tile::depth);
#pragma unroll 4
    for (int k = 0; k < depth; ++k) {
      Pack<T> multipliers[Tile::thread_rows / Tile::pack];
#pragma unroll
      for (int i = 0; i < Tile::thread_rows / Tile::pack; ++i) {
        multipliers[i] = tile.multipliers[k][i * Tile::threads_down + y];
      }
#pragma unroll
      for (int j = 0; j < Tile::thread_packs; ++j) {
        const Pack<T> pivots = tile.pivot_rows[k][j * Tile::threads_across + x];
#pragma unroll
        for (int i = 0; i < Tile::thread_rows; ++i) {
#pragma unroll
          for (int e = 0; e < Tile::pack; ++e) {
            totals[i][j].at[e] = multiply_subtract(multipliers[i / Tile::pack].at[i % Tile::pack],
                                                   pivots.at[e], totals[i][j].at[e]);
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

BlockedFunctions blocked_functions(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) {
    BlockedFunctions functions;
    functions.load = {load_matrices<T>, transfer_threads};
    functions.store = {store_inverses<T>, transfer_threads};
    functions.gather = {gather<T>, transfer_threads};
    functions.update = {update<T>, UpdateTile<T>::threads};
    functions.update_rows = UpdateTile<T>::rows;
    functions.substitute = {substitute<T>, Substitution<T>::threads, Substitution<T>::shared_bytes};
    functions.swap = {swap_rows<T>, transfer_threads};
    functions.report = {report, 1};
    return functions;
  });
}

}  // namespace oprack::blas::cuda
