// Triangular products, triangular and general systems, and Cholesky factors, of small matrices.
#include "cuda/elimination.cuh"
#include "cuda/staging.cuh"
#include "cuda/triangular_kernels.hpp"

namespace oprack::blas::cuda {
namespace {

// A lane has rows `lane` and `lane + 32`.
constexpr int lane_rows = leaf_order / warp_size;

// A thread's share of a block's strips. Threads past the last matrix repeat it, and write nothing.
struct Seat {
  int lane, team, matrix;
  bool is_active;

  OPRACK_DEVICE Seat(const Strips& strips, int present) {
    const int group = threadIdx.x >> (__ffs(strips.lanes) - 1);
    lane = threadIdx.x & (strips.lanes - 1);
    team = group & (strips.teams - 1);
    matrix = group >> (__ffs(strips.teams) - 1);
    is_active = matrix < present;
    matrix = min(matrix, present - 1);
  }
  OPRACK_DEVICE int row(int i) const { return lane + i * warp_size; }
};

template <class T>
OPRACK_DEVICE void apply_triangle(const TriangularArguments& arguments, const Seat& seat,
                                  const Aligned<T>* a, Aligned<T>* b) {
  const Strips& strips = arguments.strips;
  const int n = arguments.n;
  const bool solves = arguments.solves;
  const auto from_a = [&](int row, int column) {
    return conjugate_if(arguments.a.conjugate, load<T>(a + row * strips.a.pitch + column));
  };
  const auto in_b = [&](int i, int j) {
    return b + seat.row(i) * strips.b.pitch + j * strips.teams + seat.team;
  };
  const auto exists = [&](int i, int j) {
    return seat.is_active && seat.row(i) < n && j * strips.teams + seat.team < strips.width;
  };
  T totals[lane_rows][team_columns], diagonal[lane_rows];
#pragma unroll
  for (int i = 0; i < lane_rows; ++i) {
    const int row = min(seat.row(i), n - 1);
    diagonal[i] = solves ? reciprocal(from_a(row, row)) : from_a(row, row);
#pragma unroll
    for (int j = 0; j < team_columns; ++j) {
      totals[i][j] = exists(i, j) ? scale(arguments.alpha, load<T>(in_b(i, j))) : T{};
    }
  }
  const auto with_diagonal = [&](int i, T x) {
    return arguments.is_unit ? x : multiply(diagonal[i], x);
  };
  // Adds the multiples of row `step`, which is row i of its lane, to the rows below it.
  const auto spread = [&](int i, int step, const T(&offered)[team_columns]) {
    T x[team_columns];
#pragma unroll
    for (int j = 0; j < team_columns; ++j) x[j] = from_lane(offered[j], step, strips.lanes);
#pragma unroll
    for (int below = i; below < lane_rows; ++below) {
      if (seat.row(below) <= step || seat.row(below) >= n) continue;
      const T factor = from_a(seat.row(below), step);
#pragma unroll
      for (int j = 0; j < team_columns; ++j)
        totals[below][j] = multiply_add(factor, x[j], totals[below][j]);
    }
  };

  T offered[team_columns];
  if (solves) {
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
#pragma unroll 2
      for (int step = i * warp_size; step < min(n - 1, (i + 1) * warp_size); ++step) {
#pragma unroll
        for (int j = 0; j < team_columns; ++j) offered[j] = negate(with_diagonal(i, totals[i][j]));
        spread(i, step, offered);
      }
#pragma unroll
      for (T& total : totals[i]) total = with_diagonal(i, total);
    }
  } else {
#pragma unroll
    for (int i = lane_rows - 1; i >= 0; --i) {
#pragma unroll
      for (int j = 0; j < team_columns; ++j) {
        offered[j] = totals[i][j];
        totals[i][j] = with_diagonal(i, offered[j]);
      }
#pragma unroll 2
      for (int step = i * warp_size; step < min(n - 1, (i + 1) * warp_size); ++step)
        spread(i, step, offered);
    }
  }
#pragma unroll
  for (int i = 0; i < lane_rows; ++i) {
#pragma unroll
    for (int j = 0; j < team_columns; ++j) {
      if (exists(i, j)) store(in_b(i, j), totals[i][j]);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(staging_threads)
    triangular(const __grid_constant__ TriangularArguments arguments) {
  __shared__ StagedBatch batch;
  const Strips& strips = arguments.strips;
  const int present =
      batch.locate(arguments.batch, strips.count, arguments.a, arguments.b, arguments.out);
  const Seat seat(strips, present);
  Aligned<T>* a = dynamic_shared<T>();
  Aligned<T>* b = a + strips.count * strips.a.area;
  StagedOperand<T>{strips.a, arguments.a, batch.offsets[0], present}.template fetch<true>(a);
  for (int64_t first = int64_t{blockIdx.y} * strips.width; first < strips.columns;
       first += gridDim.y * strips.width) {
    const int width = static_cast<int>(min(strips.columns - first, int64_t{strips.width}));
    StagedOperand<T>{strips.b, arguments.b, batch.offsets[1], present, first, width}.fetch(b);
    await_staging();
    if (__any_sync(all_lanes, seat.is_active)) {
      apply_triangle(arguments, seat, a + seat.matrix * strips.a.area,
                     b + seat.matrix * strips.b.area);
    }
    __syncthreads();
    StagedOperand<T>{strips.out, arguments.out, batch.offsets[2], present, first, width}.for_each(
        [&](int matrix, int row, int column, Aligned<T>* address) {
          *address = b[matrix * strips.b.area + row * strips.b.pitch + column];
        });
    __syncthreads();
  }
}

// Elimination with partial pivoting on [a b] in shared memory. It swaps no rows.
template <class T>
struct System {
  const Strips& strips;
  const Seat& seat;
  int n;
  Aligned<T>* matrix;
  unsigned char* row_of_step;
  int steps[lane_rows] = {leaf_order, leaf_order};  // at which this lane's rows gave a pivot

  OPRACK_DEVICE Aligned<T>* at(int row, int column) const {
    return matrix + row * strips.a.pitch + column;
  }
  OPRACK_DEVICE bool has_row(int i) const { return seat.is_active && seat.row(i) < n; }

  // Clears column `step` in those of this lane's rows for which `changes(i)`, from column `first`
  // on.
  template <class Changes>
  OPRACK_DEVICE void eliminate(int step, int pivot_row, int first, Changes changes) const {
    constexpr int run = team_columns;
    const int end = n + strips.width;
    const T inverse = reciprocal(load<T>(at(pivot_row, step)));
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
      if (!has_row(i) || !changes(i)) continue;
      const T multiplier = negate(multiply(load<T>(at(seat.row(i), step)), inverse));
      Aligned<T>* mine = at(seat.row(i), 0);
      const Aligned<T>* pivots = at(pivot_row, 0);
#pragma unroll 1
      for (int column = first + seat.team * run; column < end; column += strips.teams * run) {
        T values[run];
#pragma unroll
        for (int j = 0; j < run; ++j) {
          if (column + j < end)
            values[j] =
                multiply_add(multiplier, load<T>(pivots + column + j), load<T>(mine + column + j));
        }
#pragma unroll
        for (int j = 0; j < run; ++j) {
          if (column + j < end) store(mine + column + j, values[j]);
        }
      }
    }
  }

  // Returns the status.
  OPRACK_DEVICE int solve() {
    int info = 0;
    for (int step = 0; step < n; ++step) {
      Candidate own;
#pragma unroll
      for (int i = 0; i < lane_rows; ++i) {
        if (has_row(i) && steps[i] == leaf_order)
          own.consider(pivot_key(load<T>(at(seat.row(i), step))), seat.row(i));
      }
      const Candidate best = best_lane(own.key, strips.lanes);
      const int pivot_row = from_lane(own.place, best.place, strips.lanes);
      if (best.key == zero_pivot && info == 0) info = step + 1;
#pragma unroll
      for (int i = 0; i < lane_rows; ++i) steps[i] = seat.row(i) == pivot_row ? step : steps[i];
      if (seat.is_active && seat.team == 0 && seat.lane == 0) row_of_step[step] = pivot_row;
      if (seat.is_active)
        eliminate(step, pivot_row, step + 1, [&](int i) { return steps[i] > step; });
      __syncthreads();
    }
    // From here a team keeps to its own columns.
    for (int step = n - 1; step > 0; --step) {
      if (seat.is_active && seat.team * team_columns < strips.width)
        eliminate(step, row_of_step[step], n, [&](int i) { return steps[i] < step; });
      __syncwarp();
    }
    __syncthreads();
    return info;
  }
};

template <class T>
__global__ void __launch_bounds__(staging_threads)
    solve(const __grid_constant__ SystemArguments arguments) {
  __shared__ StagedBatch batch;
  __shared__ unsigned char rows_of_steps[lane_rows * staging_threads];
  const InverseArguments& operands = arguments.operands;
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

  const int info = System<T>{strips, seat, n, copies + seat.matrix * strips.a.area,
                             rows_of_steps + seat.matrix * n}
                       .solve();
  StagedOperand<T>{strips.out, operands.out, batch.offsets[2], present, first, width}.for_each(
      [&](int matrix, int row, int column, Aligned<T>* address) {
        const Aligned<T>* source =
            copies + matrix * strips.a.area + rows_of_steps[matrix * n + row] * strips.a.pitch;
        store(address, multiply(load<T>(source + n + column), reciprocal(load<T>(source + row))));
      });
  if (seat.is_active && seat.team == 0 && seat.lane == 0 && blockIdx.y == 0) {
    report_info(operands, int64_t{blockIdx.x} * strips.count + seat.matrix, info);
  }
}

// Thread (y, x) of a matrix holds the elements (y + i side, x + j side) with j <= i. Each step
// passes its column through shared memory, in two buffers in turn.
template <class T>
__global__ void __launch_bounds__(staging_threads)
    cholesky(const __grid_constant__ CholeskyArguments arguments) {
  using R = sdk::real_t<T>;
  constexpr int square = cholesky_square;
  const InverseArguments& operands = arguments.operands;
  const int n = operands.n;
  const int side = arguments.side.value;
  const int line = arguments.side.quotient(threadIdx.x);
  const int slot = arguments.side.quotient(line);
  const int near = threadIdx.x - line * side, far = line - slot * side;
  const int x = operands.a.is_row_major() ? near : far;
  const int y = operands.a.is_row_major() ? far : near;
  const int64_t matrix = int64_t{blockIdx.x} * arguments.count + slot;
  const bool exists = matrix < operands.batch;

  T mine[square][square];
  const Aligned<T>* a = address_of<T>(operands.a, exists ? matrix : 0, y, x);
#pragma unroll
  for (int i = 0; i < square; ++i) {
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      const bool is_read = exists && y + i * side < n && (j < i || x <= y);
      mine[i][j] = is_read ? load<T>(a + offset_in_matrix(operands.a, i * side, j * side)) : T{};
    }
  }

  int info = 0;
#pragma unroll
  for (int phase = 0; phase < square; ++phase) {
#pragma unroll 1
    for (int place = 0; place < min(side, n - phase * side); ++place) {
      const int step = phase * side + place;
      Aligned<T>* column =
          dynamic_shared<T>() + slot * odd_pitch(2 * square * side) + step % 2 * square * side;
      if (x == place) {
#pragma unroll
        for (int i = phase; i < square; ++i) store(column + y + i * side, mine[i][phase]);
      }
      __syncthreads();
      const R pivot = real_part(load<T>(column + step));
      if (!(pivot > 0) && info == 0) info = step + 1;
      const R root = sqrt(pivot);
      const R inverse = 1 / root;
      T down[square];
#pragma unroll
      for (int i = phase; i < square; ++i)
        down[i] = times_real(load<T>(column + y + i * side), inverse);
#pragma unroll
      for (int j = phase; j < square; ++j) {
        const T across = conjugate_if(true, times_real(load<T>(column + x + j * side), -inverse));
#pragma unroll
        for (int i = j; i < square; ++i) {
          if (j > phase || x > place) mine[i][j] = multiply_add(down[i], across, mine[i][j]);
        }
      }
      if (x == place) {
#pragma unroll
        for (int i = phase; i < square; ++i) mine[i][phase] = down[i];
        if (y == place) mine[phase][phase] = sdk::element_cast<T>(root);
      }
    }
  }
  if (!exists) return;

  Aligned<T>* out = address_of<T>(operands.out, matrix, y, x);
#pragma unroll
  for (int i = 0; i < square; ++i) {
#pragma unroll
    for (int j = 0; j < square; ++j) {
      if (y + i * side >= n || x + j * side >= n) continue;
      store(out + offset_in_matrix(operands.out, i * side, j * side),
            j < i || (j == i && x <= y) ? mine[i][j] : T{});
    }
  }
  if (x > 0 || y > 0) return;
  const bool failed_earlier =
      arguments.first_step > 0 && operands.has_info && *info_of(operands, matrix) != 0;
  if (!failed_earlier) report_info(operands, matrix, info > 0 ? arguments.first_step + info : 0);
}

}  // namespace

DeviceFunction<TriangularArguments> triangular_leaf(oprack_dtype dtype, size_t shared_bytes) {
  return with_compute_type(dtype, [=]<class T>(T) {
    return DeviceFunction(triangular<T>, staging_threads, shared_bytes);
  });
}

DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(solve<T>, threads, shared_bytes); });
}

DeviceFunction<CholeskyArguments> cholesky_leaf(oprack_dtype dtype, int threads,
                                                size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(cholesky<T>, threads, shared_bytes); });
}

}  // namespace oprack::blas::cuda
