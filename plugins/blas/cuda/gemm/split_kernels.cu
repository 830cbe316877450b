// Splits complex factors into scaled f16, and turns their product into the result.
#include "cuda/gemm/products.cuh"
#include "cuda/gemm/split_kernels.hpp"

namespace oprack::blas::cuda {
namespace {

constexpr int warps = gemm_threads / warp_size;
constexpr unsigned infinity_bits = 0x7f800000;
// Half the spacing of subnormal f16: the most that a scaled number loses to underflow.
constexpr float underflow_error = 0x1p-25F;

OPRACK_DEVICE unsigned largest_bits(const LineSummary& line) {
  return max(line.largest[0], line.largest[1]);
}

// The power of two that brings a line's largest part into [2^14, 2^15).
OPRACK_DEVICE int scaling_of(const LineSummary& line) {
  const unsigned bits = largest_bits(line);
  return bits == 0 || bits >= infinity_bits ? 0 : 14 - ilogbf(__uint_as_float(bits));
}

// Calls `action(line, value)` for the block's tile of its factor, with a warp's lanes along k.
// Elements outside the factor read as 0.
template <class Action>
OPRACK_DEVICE void for_each_in_tile(const SplitArguments& arguments, Action action) {
  constexpr int per_thread = split_tile / warps;
  __shared__ Aligned<c64> tile[split_tile][split_tile + 1];
  const bool is_left = blockIdx.z == 0;
  const Matrices& factor = is_left ? arguments.gemm.a : arguments.gemm.b;
  const int64_t first_line = int64_t{blockIdx.x} * split_tile;
  const int64_t first_k = arguments.first_k + blockIdx.y * split_tile;
  const int64_t lines_left = (is_left ? arguments.gemm.m : arguments.gemm.n) - first_line;
  const int64_t steps_left = arguments.gemm.k - first_k;
  if (lines_left <= 0) return;

  const int lane = threadIdx.x % warp_size;
  const int warp = threadIdx.x / warp_size;
  const int64_t line_stride = is_left ? factor.row_stride : factor.column_stride;
  const int64_t k_stride = is_left ? factor.column_stride : factor.row_stride;
  const bool along_k = factor.is_row_major() == is_left;
  const int64_t lane_stride = along_k ? k_stride : line_stride;
  const int64_t warp_stride = along_k ? line_stride : k_stride;
  const int64_t valid = lane < (along_k ? steps_left : lines_left)
                            ? ((along_k ? lines_left : steps_left) - warp + warps - 1) / warps
                            : 0;
  c64 values[per_thread];
  load_run(values, factor,
           factor.batch_offset(arguments.matrix) + first_line * line_stride + first_k * k_stride +
               lane * lane_stride + warp * warp_stride,
           warps * warp_stride, valid);
  if (!along_k) {
#pragma unroll
    for (int i = 0; i < per_thread; ++i) store(&tile[lane][i * warps + warp], values[i]);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < per_thread; ++i) values[i] = load<c64>(&tile[i * warps + warp][lane]);
  }
#pragma unroll
  for (int i = 0; i < per_thread; ++i) {
    action(first_line + i * warps + warp, conjugate_if(factor.conjugate, values[i]));
  }
}

__global__ void __launch_bounds__(gemm_threads)
    survey(const __grid_constant__ SplitArguments arguments) {
  for_each_in_tile(arguments, [&](int64_t line, c64 value) {
    const unsigned re = __reduce_max_sync(all_lanes, __float_as_uint(value.re) & INT32_MAX);
    const unsigned im = __reduce_max_sync(all_lanes, __float_as_uint(value.im) & INT32_MAX);
    const int part = threadIdx.x % warp_size;
    if (part < 2) atomicMax(&arguments.summaries[blockIdx.z][line].largest[part], part ? im : re);
  });
}

__global__ void __launch_bounds__(gemm_threads)
    split(const __grid_constant__ SplitArguments arguments) {
  const bool has_low = arguments.terms > 1;
  for_each_in_tile(arguments, [&](int64_t line, c64 value) {
    LineSummary& summary = arguments.summaries[blockIdx.z][line];
    const int scaling = scaling_of({{summary.largest[0], summary.largest[1]}, {}});
    const c64 scaled{ldexpf(value.re, scaling), ldexpf(value.im, scaling)};
    const c64 high = sdk::widen(sdk::narrow<c32>(scaled));
    const c64 low = add(scaled, negate(high));

    // At or above this magnitude, the underflow error is no larger than the rounding error.
    const float least_safe = underflow_error * (has_low ? 0x1p23F : 0x1p11F);
    if (value.re != 0 && fabsf(scaled.re) < least_safe) atomicAdd(&summary.underflows[0], 1);
    if (value.im != 0 && fabsf(scaled.im) < least_safe) atomicAdd(&summary.underflows[1], 1);

    const bool is_left = blockIdx.z == 0;
    const int length = arguments.terms * arguments.depth;
    auto* halves = static_cast<Aligned<c32>*>(arguments.halves[blockIdx.z]) +
                   line * (is_left ? 1 : 2) * length + blockIdx.y * split_tile +
                   threadIdx.x % warp_size;
    const auto put = [&](int term, c64 x) {
      store(halves + term * arguments.depth, conjugate_if(!is_left, x));
      if (!is_left) store(halves + length + term * arguments.depth, {x.im, x.re});
    };
    // The small terms come first, while the sum that tensor cores truncate is still small.
    if (has_low) {
      put(0, is_left ? low : high);
      put(1, is_left ? high : low);
    }
    put(arguments.terms - 1, high);
  });
}

// A line's contribution to the bound on a result's underflow error, for each complex part.
struct LineBound {
  int scaling;
  bool is_finite;
  c64 largest, loss;
};

OPRACK_DEVICE LineBound bound_of(const LineSummary& line, float tolerance) {
  const int scaling = scaling_of(line);
  const auto largest = [&](int part) {
    return ldexpf(__uint_as_float(line.largest[part]), scaling);
  };
  const auto loss = [&](int part) { return line.underflows[part] * (underflow_error / tolerance); };
  return {
      scaling, largest_bits(line) < infinity_bits, {largest(0), largest(1)}, {loss(0), loss(1)}};
}

OPRACK_DEVICE bool is_trusted(c64 scaled, const LineBound& a, const LineBound& b) {
  const auto bound = [](c64 x, c64 y) {
    return c64{x.re * y.re + x.im * y.im, x.re * y.im + x.im * y.re};
  };
  const c64 least = add(bound(a.loss, b.largest), bound(b.loss, a.largest));
  return a.is_finite && b.is_finite && fabsf(scaled.re) >= least.re && fabsf(scaled.im) >= least.im;
}

constexpr int finish_per_thread = finish_tile / gemm_threads_per_side;
using FinishTile = Tile<c64, finish_per_thread>;

// Recomputes and stores each thread's marked elements. The whole warp works on one at a time.
OPRACK_DEVICE void mend(const FinishTile& tile, unsigned marked) {
  const int lane = threadIdx.x % warp_size;
  while (const unsigned waiting = __ballot_sync(all_lanes, marked != 0)) {
    const int owner = __ffs(waiting) - 1;
    const int index = max(__ffs(marked) - 1, 0);
    const int64_t row = __shfl_sync(all_lanes, tile.row(index / finish_per_thread), owner);
    const int64_t column = __shfl_sync(all_lanes, tile.column(index % finish_per_thread), owner);
    c64 total = partial_product<c64>(tile.arguments, tile.matrix, row, column, lane, warp_size);
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      total = add(total, from_lane(total, lane ^ distance));
    }
    if (lane == owner) {
      ResultWriter<c64>(tile.arguments, tile.matrix).write(row, column, total);
      marked &= marked - 1;
    }
  }
}

__global__ void __launch_bounds__(gemm_threads, 2)
    finish(const __grid_constant__ SplitArguments arguments) {
  constexpr int count = finish_per_thread;
  const GemmArguments& gemm = arguments.gemm;
  FinishTile tile{gemm, arguments.matrix, int64_t{blockIdx.y} * finish_tile,
                  int64_t{blockIdx.x} * finish_tile};
  const auto* product = static_cast<const Aligned<c64>*>(arguments.product);
#pragma unroll
  for (int i = 0; i < count; ++i) {
#pragma unroll
    for (int j = 0; j < count; ++j) {
      tile.totals[i][j] =
          load<c64>(product + min(tile.row(i), gemm.m - 1) * arguments.product_pitch +
                    min(tile.column(j), gemm.n - 1));
    }
  }

  __shared__ LineBound bounds[2][finish_tile];
  if (threadIdx.x < 2 * finish_tile) {
    const int factor = threadIdx.x / finish_tile;
    const int place = threadIdx.x % finish_tile;
    const int64_t line =
        factor == 0 ? min(tile.top + place, gemm.m - 1) : min(tile.left + place, gemm.n - 1);
    bounds[factor][place] = bound_of(arguments.summaries[factor][line], arguments.tolerance);
  }
  __syncthreads();

  unsigned doubtful = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
#pragma unroll
    for (int j = 0; j < count; ++j) {
      const LineBound& a = bounds[0][tile.row(i) - tile.top];
      const LineBound& b = bounds[1][tile.column(j) - tile.left];
      c64& total = tile.totals[i][j];
      if (tile.row(i) < gemm.m && tile.column(j) < gemm.n && !is_trusted(total, a, b)) {
        doubtful |= 1U << (i * count + j);
      }
      total = {ldexpf(total.re, -a.scaling - b.scaling), ldexpf(total.im, -a.scaling - b.scaling)};
    }
  }

  // If a warp has more doubtful elements than this, it is faster to recompute the whole tile.
  constexpr int most_to_mend = 16;
  if (__syncthreads_or(__reduce_add_sync(all_lanes, __popc(doubtful)) > most_to_mend)) {
    tile.multiply();
    doubtful = 0;
  }
  tile.write(doubtful);
  mend(tile, doubtful);
}

}  // namespace

SplitFunctions split_functions() {
  return {{survey, gemm_threads}, {split, gemm_threads}, {finish, gemm_threads}};
}

}  // namespace oprack::blas::cuda
