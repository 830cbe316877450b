// The panel step of blocked elimination, which chooses the pivots. A panel is a few columns of the
// matrix, held in registers with whole rows in each thread. A tall panel spans several blocks,
// which agree on each pivot through global memory.
#include "cuda/factor/blocked_workspace.cuh"

namespace oprack::blas::cuda {
namespace {

constexpr int most_panel_threads = 512;

// The shared memory in which a block chooses and records the pivots of one panel.
template <class T, int width>
struct PanelPivots {
  struct {
    Line<T, width> row;
    PivotKey key;
    int place;
  } best;
  PivotKey warp_keys[warp_size];
  int rows[width];
  Aligned<T> values[width];

  // Whether this thread has the block's greatest key. A barrier must come before the next call.
  OPRACK_DEVICE bool wins(PivotKey key) {
    const int lane = threadIdx.x % warp_size;
    const int warp = threadIdx.x / warp_size;
    const Candidate in_warp = best_lane(key);
    if (lane == 0) warp_keys[warp] = in_warp.key;
    __syncthreads();
    const Candidate in_block =
        best_lane(lane < blockDim.x / warp_size ? warp_keys[lane] : no_candidate);
    return in_block.place == warp && in_warp.place == lane;
  }

  // Replaces the block's best row by the best row of all the matrix's blocks. Each 8-byte word of
  // an offer holds 4 bytes of data and the number of the step, so no memory fence is needed. A
  // block can be at most one step ahead of another, so two offers used in turn are enough.
  OPRACK_DEVICE void agree(uint64_t* all_offers, int step) {
    constexpr int key_word = sizeof best.row / sizeof(unsigned);
    constexpr int words = key_word + 2;
    static_assert(words <= offer_words);
    volatile uint64_t* offers = all_offers + (2 * blockIdx.z + step % 2) * gridDim.x * offer_words;
    const uint64_t stamp = step + 1;
    const auto receive = [&](int block, int word) {
      uint64_t seen;
      do {
        seen = offers[block * offer_words + word];
      } while (seen >> 32 != stamp);
      return static_cast<unsigned>(seen);
    };
    if (threadIdx.x / warp_size * warp_size < words) {
      unsigned* mine = reinterpret_cast<unsigned*>(&best) + threadIdx.x;
      if (threadIdx.x < words) offers[blockIdx.x * offer_words + threadIdx.x] = stamp << 32 | *mine;
      Candidate seen;
      for (int block = threadIdx.x % warp_size; block < gridDim.x; block += warp_size) {
        seen.consider(receive(block, key_word), block);
      }
      const int winner = from_lane(seen.place, best_lane(seen.key).place);
      if (threadIdx.x < words) *mine = receive(winner, threadIdx.x);
    }
    __syncthreads();
  }

  // Records the pivots in the workspace, with one warp. Call it after a barrier.
  OPRACK_DEVICE void publish(const Workspace<T>& space, const StepArguments& arguments) const {
    const int index = threadIdx.x;
    const int step = arguments.steps.begin + index;
    const bool exists = step < arguments.steps.end;
    const T pivot = exists ? load<T>(values + index) : from_parts<T>(1);
    if (exists) {
      space.row_of_step[step] = rows[index];
      space.step_of_row[rows[index]] = step;
      if (!arguments.is_lu()) store(space.reciprocals + step, reciprocal(pivot));
    }
    const unsigned zeros = __ballot_sync(all_lanes, pivot_key(pivot) == zero_pivot);
    if (index == 0 && zeros != 0 && *space.first_zero_pivot == 0) {
      *space.first_zero_pivot = step + __ffs(zeros);
    }
  }

  // Copies the pivot rows' multipliers of earlier steps to the triangle L. A block copies only
  // those of its `own_rows`, because it cannot see what other blocks have just written. Call it
  // after a barrier.
  OPRACK_DEVICE void fill_triangle(const Workspace<T>& space, Range steps, Range own_rows) const {
    constexpr int run = 8;
    const int first_step = steps.begin & -space.depth;
    const int count = (steps.end - first_step) * width;
    for (int first = threadIdx.x; first < count; first += run * blockDim.x) {
      // The block's size is a multiple of `width`, so a thread keeps to one pivot row.
      const int step = steps.begin + first % width;
      if (step >= steps.end || !own_rows.holds(rows[first % width])) return;
      const auto earlier = [&](int i) {
        return first_step + static_cast<int>(first + i * blockDim.x) / width;
      };
      Aligned<T> moved[run];
#pragma unroll
      for (int i = 0; i < run; ++i) {
        if (earlier(i) < step) moved[i] = *space.multiplier_at(earlier(i), rows[first % width]);
      }
#pragma unroll
      for (int i = 0; i < run; ++i) {
        if (earlier(i) < step) *space.triangle_at(step, earlier(i)) = moved[i];
      }
    }
  }
};

// Completes the rotation of the columns after a panel of fewer than `width` steps.
template <class T, int width>
OPRACK_DEVICE void finish_rotation(Line<T, width>& row, int steps) {
#pragma unroll 1
  for (; steps < width; ++steps) {
#pragma unroll
    for (int j = 1; j < width; ++j) row[j - 1] = row[j];
    row[width - 1] = T{};
  }
}

// Loads and stores a thread's row of a panel. To coalesce the accesses, neighbouring lanes access
// adjacent packs of one row at a time, and then transpose the packs by shuffles.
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

// Each thread holds `height` rows of the panel in registers.
template <class T, int height, int width>
__global__ void __launch_bounds__(most_panel_threads) panel(const StepArguments arguments) {
  using Mover = RowMover<T, width>;
  __shared__ PanelPivots<T, width> pivots;
  const Workspace<T> space(arguments.state, blockIdx.z);
  const Range steps = arguments.steps;
  const bool is_lu = arguments.is_lu();
  const int top = arguments.first_panel_row();
  const auto row_of = [&](int i) {
    return static_cast<int>(top + (blockIdx.x * height + i) * blockDim.x + threadIdx.x);
  };

  Rows<T, height, width> mine;
  unsigned open = 0;
  int original_rows[height];
  unsigned noise[height];
#pragma unroll
  for (int i = 0; i < height; ++i) {
    const int row = row_of(i), clamped = min(row, space.n - 1);
    original_rows[i] = is_lu ? space.original_row[clamped] : clamped;
    noise[i] = *space.noise_at(original_rows[i], steps.begin);
    Mover{space, row, steps.begin}.load(mine.rows[i]);
    const bool is_open = is_lu ? row >= steps.begin : space.step_of_row[clamped] < 0;
    if (is_open && row < space.n) open |= 1U << i;
  }

#pragma unroll 1
  for (int index = 0; index < steps.size(); ++index) {
    const int step = steps.begin + index;
    const Candidate own = mine.best_row(open, [&](int i) { return unpack_noise<T>(noise[i]); });
    // Prefetch the next step's noise levels.
#pragma unroll
    for (int i = 0; i < height; ++i) {
      noise[i] = *space.noise_at(original_rows[i], min(step + 1, steps.end - 1));
    }
    const bool is_best = pivots.wins(own.key);
    if (is_best) {
      mine.copy(own.place, pivots.best.row);
      pivots.best.key = own.key;
      pivots.best.place = row_of(own.place);
    }
    if (is_lu && __any_sync(all_lanes, is_best)) {
      __syncwarp();
      const int lane = threadIdx.x % warp_size;
      if (lane < index) pivots.best.row[width - 1 - lane] = T{};
    }
    __syncthreads();
    if (gridDim.x > 1) pivots.agree(arguments.state.offers, step);
    const int taken = pivots.best.place == row_of(own.place) && is_best ? own.place : -1;
    if (taken >= 0) open &= ~(1U << taken);
    if (threadIdx.x == 0) {
      pivots.rows[index] = pivots.best.place;
      store(pivots.values + index, pivots.best.row[0]);
    }
    if (is_lu) {
      mine.eliminate_open(pivots.best.row, open);
      continue;
    }
    T multipliers[height];
    mine.find_multipliers(multipliers, pivots.best.row[0], taken);
#pragma unroll
    for (int i = 0; i < height; ++i) {
      if (row_of(i) < space.n) store(space.multiplier_at(step, row_of(i)), multipliers[i]);
    }
    mine.subtract(multipliers, pivots.best.row);
    mine.bring_in_identity(multipliers, taken);
  }

#pragma unroll
  for (int i = 0; i < height; ++i) {
    finish_rotation(mine.rows[i], steps.size());
    Mover{space, row_of(i), steps.begin}.store(mine.rows[i]);
  }
  __syncthreads();
  const int block_rows = height * blockDim.x, first_row = blockIdx.x * block_rows;
  if (!is_lu) pivots.fill_triangle(space, steps, {first_row, first_row + block_rows});
  if (blockIdx.x == 0 && threadIdx.x < warp_size) pivots.publish(space, arguments);
}

// A thread has a fixed budget of registers, so a greater height makes the panel narrower.
template <class T, int height>
PanelElimination panel_of(int n) {
  constexpr int bytes_per_thread = 256;
  constexpr int width = std::min<int>(bytes_per_thread / (height * sizeof(T)), update_columns);
  const bool is_alone = n <= height * most_panel_threads;
  const int threads = is_alone
                          ? static_cast<int>(sdk::round_up(sdk::ceil_div(n, height), warp_size))
                          : shared_panel_threads;
  PanelElimination chosen{{panel<T, height, width>, threads}, width, height * threads, max_grid_yz};
  if (is_alone) return chosen;
  chosen.most_matrices = chosen.function.resident_blocks() / sdk::ceil_div(n, chosen.block_rows);
  if (chosen.most_matrices == 0) sdk::unsupported("a panel does not fit in the device's registers");
  return chosen;
}

}  // namespace

PanelElimination panel_elimination(oprack_dtype dtype, int n, PanelShape shape) {
  return with_compute_type(dtype, [=]<class T>(T) {
    if (shape == PanelShape::narrow) return panel_of<T, 8>(n);
    // A thread can hold two full-width rows of f32, which is faster than using several blocks.
    if constexpr (sdk::is_same<T, f32>) {
      if (n > most_panel_threads && n <= 2 * most_panel_threads) return panel_of<T, 2>(n);
    }
    return panel_of<T, 1>(n);
  });
}

}  // namespace oprack::blas::cuda
