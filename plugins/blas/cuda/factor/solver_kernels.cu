// Small general systems, and the panels and diagonal blocks of Cholesky factors.
#include "cuda/common/strips.cuh"
#include "cuda/factor/elimination.cuh"

namespace oprack::blas::cuda {
namespace {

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
  const EliminationOperands& operands = arguments.operands;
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
// passes its column through shared memory, in two buffers in turn. In a panel, the rows past the
// diagonal block are the block's own share of those below it.
template <class T, bool is_panel>
__global__ void __launch_bounds__(staging_threads)
    cholesky(const __grid_constant__ CholeskyArguments arguments) {
  using R = sdk::real_t<T>;
  constexpr int square = cholesky_square;
  constexpr int height = is_panel ? square * (leaf_order + panel_rows) / leaf_order : square;
  const EliminationOperands& operands = arguments.operands;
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

  // Columns are divided by their roots only at the end.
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
#pragma unroll
        for (int i = phase; i < height; ++i) store(column + y + i * side, mine[i][phase]);
      }
      __syncthreads();
      const R pivot = real_part(load<T>(column + step));
      if (!(pivot > 0) && info == 0) info = step + 1;
      if (x == place) pivots[phase] = pivot;
      // Two factors, as the reciprocal of a subnormal pivot would overflow.
      const R inverse = rsqrt(pivot);
#pragma unroll
      for (int j = phase; j < square; ++j) {
        const T across = conjugate_if(
            true, times_real(times_real(load<T>(column + x + j * side), inverse), -inverse));
#pragma unroll
        for (int i = j; i < height; ++i) {
          const T down = load<T>(column + y + i * side);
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
  // Panels have told of all diagonal blocks but the last.
  if (x > 0 || y > 0 || blockIdx.y + 1 < gridDim.y) return;
  const bool failed_earlier =
      first_step > 0 && operands.has_info && *info_of(operands, matrix) != 0;
  if (!failed_earlier) report_info(operands, matrix, info > 0 ? first_step + info : 0);
}

}  // namespace

DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes) {
  return with_compute_type(
      dtype, [=]<class T>(T) { return DeviceFunction(solve<T>, threads, shared_bytes); });
}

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
