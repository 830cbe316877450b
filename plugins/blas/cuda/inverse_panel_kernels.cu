// The steps of blocked elimination that choose pivots: each takes a panel of a few columns.
#include "cuda/blocked_workspace.cuh"

namespace oprack::blas::cuda {
namespace {

constexpr int most_panel_threads = 512;

// A block's choice of pivots for the steps of one panel.
template <class T, int width>
struct PanelPivots {
  Line<T, width> row;
  PivotKey warp_keys[warp_size];
  int rows[width];
  bool is_zero[width];

  // Whether this thread has the block's greatest key. A barrier must come before the next call.
  OPRACK_DEVICE bool wins(PivotKey key) {
    const int lane = threadIdx.x % warp_size;
    const int warp = threadIdx.x / warp_size;
    const Candidate in_warp = best_lane(key);
    if (lane == 0) warp_keys[warp] = in_warp.key;
    __syncthreads();
    const Candidate best =
        best_lane(lane < blockDim.x / warp_size ? warp_keys[lane] : no_candidate);
    return best.place == warp && in_warp.place == lane;
  }

  OPRACK_DEVICE void note(int index, int pivot_row, PivotKey key) {
    rows[index] = pivot_row;
    is_zero[index] = key == zero_pivot;
  }

  // Records the pivots, and keeps their rows for the update. It follows a barrier.
  OPRACK_DEVICE void publish(const Workspace<T>& space, const StepArguments& arguments) const {
    const Range steps = arguments.steps;
    for (int index = threadIdx.x; index < steps.size(); index += blockDim.x) {
      space.row_of_step[steps.begin + index] = rows[index];
      space.step_of_row[rows[index]] = steps.begin + index;
    }
    if (threadIdx.x == 0) {
      int index = 0;
      while (index < steps.size() && !is_zero[index]) ++index;
      if (index < steps.size() && *space.first_zero_pivot == 0) {
        *space.first_zero_pivot = steps.begin + index + 1;
      }
    }
    space.keep_pivot_rows(arguments, rows);
  }
};

// Brings the columns back to their places after fewer than `width` steps.
template <class T, int width>
OPRACK_DEVICE void finish_rotation(Line<T, width>& row, int steps) {
#pragma unroll 1
  for (; steps < width; ++steps) {
#pragma unroll
    for (int j = 1; j < width; ++j) row[j - 1] = row[j];
    row[width - 1] = T{};
  }
}

// A thread's row of a panel. Neighbouring lanes move their rows together, so that each access
// covers a run of one row, and trade packs among themselves.
template <class T, int width>
struct RowMover {
  static constexpr int packs = width / Pack<T>::size;
  static constexpr int lanes = packs < 4 ? packs : 4;

  const Workspace<T>& space;
  int row, column;

  // A row past the last reads as zeros.
  OPRACK_DEVICE void load(Line<T, width>& line) const {
#pragma unroll
    for (int i = 0; i < packs; ++i) line.packs[i] = row_at(i) < space.n ? pack_at(i) : Pack<T>{};
    trade(line);
  }

  OPRACK_DEVICE void store(Line<T, width> line) const {
    trade(line);
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      if (row_at(i) < space.n) pack_at(i) = line.packs[i];
    }
  }

  OPRACK_DEVICE int row_at(int i) const { return (row & -lanes) + i % lanes; }
  OPRACK_DEVICE Pack<T>& pack_at(int i) const {
    const int pack = (i & -lanes) + (row & (lanes - 1));
    return *space.template at<Pack<T>>(row_at(i), column + pack * Pack<T>::size);
  }

  // Transposes each square of lanes and packs.
  OPRACK_DEVICE void trade(Line<T, width>& line) const {
#pragma unroll
    for (int bit = 1; bit < lanes; bit *= 2) {
      const bool is_upper = row & bit;
#pragma unroll
      for (int i = 0; i < width; ++i) {
        if (i / Pack<T>::size & bit) continue;
        T& low = line[i];
        T& high = line[i + bit * Pack<T>::size];
        const T received = from_lane(select(is_upper, low, high), threadIdx.x ^ bit);
        low = select(is_upper, received, low);
        high = select(is_upper, high, received);
      }
    }
  }
};

// For n <= height x threads. Each thread holds `height` rows of the panel in registers.
template <class T, int height, int width>
__global__ void __launch_bounds__(most_panel_threads)
    panel_in_registers(const StepArguments arguments) {
  using Mover = RowMover<T, width>;
  __shared__ PanelPivots<T, width> pivots;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const auto row_of = [](int i) { return static_cast<int>(i * blockDim.x + threadIdx.x); };

  Rows<T, height, width> mine;
  unsigned open = 0;
#pragma unroll
  for (int i = 0; i < height; ++i) {
    Mover{space, row_of(i), steps.begin}.load(mine.rows[i]);
    if (space.step_of_row[min(row_of(i), space.n - 1)] < 0 && row_of(i) < space.n) open |= 1U << i;
  }

#pragma unroll 1
  for (int index = 0; index < steps.size(); ++index) {
    const Candidate own = mine.best_row(open);
    const bool is_mine = pivots.wins(own.key);
    if (is_mine) {
      mine.take(own.place, pivots.row);
      pivots.note(index, row_of(own.place), own.key);
      open &= ~(1U << own.place);
    }
    __syncthreads();
    mine.eliminate(pivots.row, reciprocal(pivots.row[0]), is_mine ? own.place : -1);
  }

#pragma unroll
  for (int i = 0; i < height; ++i) {
    finish_rotation(mine.rows[i], steps.size());
    Mover{space, row_of(i), steps.begin}.store(mine.rows[i]);
  }
  __syncthreads();
  pivots.publish(space, arguments);
}

constexpr int streamed_width = 4;

// For any n. The panel stays in global memory, packed in `pivot_rows` until those are due, and each
// thread keeps to its own rows.
template <class T>
__global__ void __launch_bounds__(2 * most_panel_threads)
    panel_streamed(const StepArguments arguments) {
  using Row = Line<T, streamed_width>;
  __shared__ PanelPivots<T, streamed_width> pivots;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const auto home = [&](int row) -> Row& { return *space.template at<Row>(row, steps.begin); };
  Row* packed = reinterpret_cast<Row*>(space.pivot_rows);

  Candidate own;
#pragma unroll 2
  for (int row = threadIdx.x; row < space.n; row += blockDim.x) {
    const bool is_open = space.step_of_row[row] < 0;
    const Row line = home(row);
    packed[row] = line;
    if (is_open) own.consider(pivot_key(line[0]), row);
  }
  for (int index = 0; index < steps.size(); ++index) {
    if (pivots.wins(own.key)) {
      pivots.row = packed[own.place];
      packed[own.place] = Row{};
      pivots.note(index, own.place, own.key);
      space.step_of_row[own.place] = steps.begin + index;
    }
    __syncthreads();
    own = {};
    const bool is_last = index + 1 == steps.size();
    const Row pivot_row = pivots.row;
    const T inverse = reciprocal(pivot_row[0]);
    for (int row = threadIdx.x; row < space.n; row += blockDim.x) {
      const bool is_open = space.step_of_row[row] < 0;
      Rows<T, 1, streamed_width> one{{packed[row]}};
      one.eliminate(pivot_row, inverse, row == pivots.rows[index] ? 0 : -1);
      if (is_open) own.consider(pivot_key(one.rows[0][0]), row);
      if (is_last) finish_rotation(one.rows[0], steps.size());
      (is_last ? home(row) : packed[row]) = one.rows[0];
    }
  }
  __syncthreads();
  pivots.publish(space, arguments);
}

// The taller the panel, the fewer of its columns a thread can hold.
template <class T, int height = 1>
PanelElimination choose_panel(int n) {
  constexpr int bytes_per_thread = 256;
  if constexpr (height > 8) {
    return {{panel_streamed<T>, 2 * most_panel_threads}, streamed_width};
  } else {
    if (n > height * most_panel_threads) return choose_panel<T, 2 * height>(n);
    constexpr int width = std::min<int>(bytes_per_thread / (height * sizeof(T)), update_columns);
    const int threads = static_cast<int>(sdk::round_up(sdk::ceil_div(n, height), warp_size));
    return {{panel_in_registers<T, height, width>, threads}, width};
  }
}

}  // namespace

PanelElimination panel_elimination(oprack_dtype dtype, int n) {
  return with_compute_type(dtype, [n]<class T>(T) { return choose_panel<T>(n); });
}

}  // namespace oprack::blas::cuda
