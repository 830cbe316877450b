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

  // Records the pivots, and keeps their rows for the updates. It follows a barrier.
  OPRACK_DEVICE void publish(const Workspace<T>& space, Range steps) const {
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

    constexpr int run = 8;
    const int packs = space.pitch / Pack<T>::size;
    const int count = steps.size() * packs;
    for (int first = threadIdx.x; first < count; first += run * blockDim.x) {
      Pack<T> values[run];
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const int item = min(first + i * static_cast<int>(blockDim.x), count - 1);
        values[i] = *space.template at<Pack<T>>(rows[item / packs], item % packs * Pack<T>::size);
      }
#pragma unroll
      for (int i = 0; i < run; ++i) {
        const int item = first + i * blockDim.x;
        if (item < count) space.in_pivot_row(steps.begin, 0)[item] = values[i];
      }
    }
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

// For n <= height x threads. Each thread holds `height` rows of the panel in registers.
template <class T, int height, int width>
__global__ void __launch_bounds__(most_panel_threads)
    panel_in_registers(const StepArguments arguments) {
  using Row = Line<T, width>;
  __shared__ PanelPivots<T, width> pivots;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const auto row_of = [](int i) { return static_cast<int>(i * blockDim.x + threadIdx.x); };

  Rows<T, height, width> mine;
  unsigned open = 0;
#pragma unroll
  for (int i = 0; i < height; ++i) {
    mine.rows[i] = Row{};
    if (row_of(i) >= space.n) continue;
    mine.rows[i] = *space.template at<Row>(row_of(i), steps.begin);
    if (space.step_of_row[row_of(i)] < 0) open |= 1U << i;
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
    mine.eliminate(pivots.row, is_mine ? own.place : -1);
  }

#pragma unroll
  for (int i = 0; i < height; ++i) {
    finish_rotation(mine.rows[i], steps.size());
    if (row_of(i) < space.n) *space.template at<Row>(row_of(i), steps.begin) = mine.rows[i];
  }
  __syncthreads();
  pivots.publish(space, steps);
}

constexpr int streamed_width = 4;

// For any n. The panel stays in global memory, and each thread keeps to its own rows.
template <class T>
__global__ void __launch_bounds__(2 * most_panel_threads)
    panel_streamed(const StepArguments arguments) {
  using Row = Line<T, streamed_width>;
  __shared__ PanelPivots<T, streamed_width> pivots;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const auto stored = [&](int row) -> Row& { return *space.template at<Row>(row, steps.begin); };

  Candidate own;
  for (int row = threadIdx.x; row < space.n; row += blockDim.x) {
    if (space.step_of_row[row] < 0) own.consider(pivot_key(stored(row)[0]), row);
  }
  for (int index = 0; index < steps.size(); ++index) {
    if (pivots.wins(own.key)) {
      pivots.row = stored(own.place);
      stored(own.place) = Row{};
      pivots.note(index, own.place, own.key);
      space.step_of_row[own.place] = steps.begin + index;
    }
    __syncthreads();
    own = {};
    for (int row = threadIdx.x; row < space.n; row += blockDim.x) {
      const bool is_open = space.step_of_row[row] < 0;
      Rows<T, 1, streamed_width> one{{stored(row)}};
      one.eliminate(pivots.row, row == pivots.rows[index] ? 0 : -1);
      if (is_open) own.consider(pivot_key(one.rows[0][0]), row);
      if (index + 1 == steps.size()) finish_rotation(one.rows[0], steps.size());
      stored(row) = one.rows[0];
    }
  }
  __syncthreads();
  pivots.publish(space, steps);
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
