// CUDA's version of the step that common/repair.hpp describes. One kernel finds the peaks of each
// segment. A second checks the results, with a warp for each direct sum. The host never waits.
#include "common/repair.hpp"
#include "cuda/convolve/terms.cuh"
#include "cuda/copy.hpp"

namespace oprack::signal {
namespace cuda {
namespace {

using sdk::cuda::Aligned;
using sdk::cuda::all_lanes;
using sdk::cuda::warp_size;

constexpr int peak_loads = 8;   // the pairs that each thread reads from each array
constexpr int check_loads = 8;  // the results that each thread checks
constexpr int middle_taps = 8;  // the terms that a thread tries alone, before its warp helps
constexpr int peak_kinds = 3;   // the samples, the filter's spectrum and the results

struct RepairArguments {
  Repair repair;
  int64_t blocks;  // for each segment
  const void* samples;
  const void* filters;
  const void* responses;
  void* results;
  void* peaks;  // [rows, segments, peak_kinds], as the bits of magnitudes
};

// The segment that a block works on.
template <class T>
struct Segment {
  __device__ explicit Segment(const RepairArguments& arguments) {
    const Repair& r = arguments.repair;
    const auto blocks = static_cast<unsigned>(arguments.blocks);
    const auto segments = static_cast<unsigned>(r.segments);
    item = blockIdx.x / blocks;
    block = blockIdx.x % blocks;
    row = item / segments;
    index = item % segments;
    samples = static_cast<const Aligned<T>*>(arguments.samples) + row * r.padded_length() +
              index * r.step;
    results = static_cast<Aligned<T>*>(arguments.results) + item * r.length;
  }

  unsigned item, block, row, index;
  const Aligned<T>* samples;
  Aligned<T>* results;
};

// Without their sign bits, floats sort as integers do, with NaN last.
__device__ unsigned magnitude_bits(float x) { return __float_as_uint(x) & ~0U >> 1; }
__device__ unsigned long long magnitude_bits(double x) {
  return __double_as_longlong(x) & ~0ULL >> 1;
}

// It reads pairs of parts. Every array has an even number of them, and starts at an even one.
template <class T>
__global__ void __launch_bounds__(block_threads)
    find_peaks(const __grid_constant__ RepairArguments arguments) {
  using Pair = Aligned<sdk::complex<sdk::real_t<T>>>;
  using Bits = decltype(magnitude_bits(sdk::real_t<T>{}));
  const Repair& r = arguments.repair;
  const Segment<T> segment(arguments);
  const Pair* arrays[peak_kinds] = {
      reinterpret_cast<const Pair*>(segment.samples),
      static_cast<const Pair*>(arguments.responses) + r.filter_of(segment.row) * r.bins,
      reinterpret_cast<const Pair*>(segment.results)};
  const int64_t pairs = sdk::is_complex<T> ? r.length : r.length / 2;
  const int64_t first = int64_t{segment.block} * block_threads * peak_loads + threadIdx.x;

  Bits peaks[peak_kinds] = {};
#pragma unroll
  for (int kind = 0; kind < peak_kinds; ++kind) {
#pragma unroll
    for (int i = 0; i < peak_loads; ++i) {
      const Pair pair = arrays[kind][min(first + i * block_threads, pairs - 1)];
      peaks[kind] =
          max(peaks[kind], max(magnitude_bits(pair.value.re), magnitude_bits(pair.value.im)));
    }
  }
  // A half spectrum has one more pair than the other arrays: its Nyquist bin.
  if (first == 0) peaks[1] = max(peaks[1], magnitude_bits(arrays[1][r.bins - 1].value.re));

  __shared__ Bits of_block[peak_kinds];
  if (threadIdx.x < peak_kinds) of_block[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int kind = 0; kind < peak_kinds; ++kind) {
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      peaks[kind] = max(peaks[kind], __shfl_xor_sync(all_lanes, peaks[kind], distance));
    }
    if (threadIdx.x % warp_size == 0) atomicMax(&of_block[kind], peaks[kind]);
  }
  __syncthreads();
  if (threadIdx.x < peak_kinds) {
    atomicMax(
        static_cast<Bits*>(arguments.peaks) + int64_t{segment.item} * peak_kinds + threadIdx.x,
        of_block[threadIdx.x]);
  }
}

// A lower bound on the modulus.
template <class T>
__device__ sdk::real_t<T> size_of(T x) {
  if constexpr (sdk::is_complex<T>) {
    return fmax(fabs(x.re), fabs(x.im));
  } else {
    return fabs(x);
  }
}

template <class T>
__device__ T warp_sum(T x) {
  if constexpr (sdk::is_complex<T>) {
    return {warp_sum(x.re), warp_sum(x.im)};
  } else {
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      x += __shfl_xor_sync(all_lanes, x, distance);
    }
    return x;
  }
}

// A whole warp sums the terms of one result, and stops early if their sizes reach the threshold.
// `sample` is the one that tap 0 multiplies.
template <class T>
__device__ void settle(const Aligned<T>* sample, const Aligned<T>* filter, Repair::Taps taps,
                       sdk::real_t<T> threshold, Aligned<T>* result) {
  constexpr int run = 8;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  T total{};
  sdk::real_t<T> size = 0;
  for (int64_t first = taps.begin; first < taps.end; first += run * warp_size) {
    T sum{};
#pragma unroll
    for (int i = 0; i < run; ++i) {
      const int64_t tap = first + i * warp_size + lane;
      const T x = tap < taps.end ? sample[-tap].value : T{};
      const T y = tap < taps.end ? filter[tap].value : T{};
      add_product(sum, x, y);
      size += size_of(x) * size_of(y);
    }
    add(total, sum);
    if (!isnan(threshold) && warp_sum(size) >= threshold) return;
  }
  total = warp_sum(total);
  if (lane == 0) result->value = total;
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    check_results(const __grid_constant__ RepairArguments arguments) {
  using Part = sdk::real_t<T>;
  const Repair& r = arguments.repair;
  const Segment<T> segment(arguments);
  const Aligned<T>* samples = segment.samples + r.lead;
  Aligned<T>* results = segment.results + r.lead;
  const int64_t first = int64_t{segment.block} * block_threads * check_loads + threadIdx.x;
  const int64_t width = r.width_of(segment.index);

  Part sizes[check_loads];
#pragma unroll
  for (int i = 0; i < check_loads; ++i) {
    const int64_t at = first + i * block_threads;
    sizes[i] = at < width ? size_of(results[at].value) : 0;
  }
  const Part* peaks =
      static_cast<const Part*>(arguments.peaks) + int64_t{segment.item} * peak_kinds;
  const Part threshold = r.threshold(peaks[0], peaks[1], peaks[2]);
  unsigned doubtful = 0;
#pragma unroll
  for (int i = 0; i < check_loads; ++i) {
    if (first + i * block_threads < width && !(sizes[i] >= threshold)) doubtful |= 1U << i;
  }
  if (!__any_sync(all_lanes, doubtful != 0)) return;

  const auto* filter =
      static_cast<const Aligned<T>*>(arguments.filters) + r.filter_of(segment.row) * r.length;
  for (unsigned rest = doubtful; rest != 0; rest &= rest - 1) {
    const int i = __ffs(rest) - 1;
    const int64_t at = first + i * block_threads;
    const Repair::Taps taps = r.taps_of(segment.index, at);
    const int64_t start = max(taps.begin, (taps.begin + taps.end - middle_taps) / 2);
    Part size = 0;
#pragma unroll
    for (int j = 0; j < middle_taps; ++j) {
      const int64_t tap = min(start + j, taps.end - 1);
      const Part term = size_of(samples[at - tap].value) * size_of(filter[tap].value);
      size += tap == start + j ? term : 0;
    }
    if (size >= threshold) doubtful &= ~(1U << i);
  }
  if (!__any_sync(all_lanes, doubtful != 0)) return;

  for (int i = 0; i < check_loads; ++i) {
    const int64_t at = first + i * block_threads;
    for (unsigned lanes = __ballot_sync(all_lanes, doubtful >> i & 1); lanes != 0;
         lanes &= lanes - 1) {
      const int64_t result = at - threadIdx.x % warp_size + (__ffs(lanes) - 1);
      settle(samples + result, filter, r.taps_of(segment.index, result), threshold,
             results + result);
    }
  }
}

template <class T>
void add_kernels(sdk::Sequence& sequence, const Repair& repair, const RepairPlaces& places) {
  const DeviceFunction<RepairArguments> find(find_peaks<T>, block_threads);
  const DeviceFunction<RepairArguments> check(check_results<T>, block_threads);
  const int64_t segments = repair.rows * repair.segments;
  const int64_t pairs = sdk::is_complex<T> ? repair.length : repair.length / 2;
  const int64_t find_blocks = sdk::ceil_div(pairs, block_threads * peak_loads);
  const int64_t check_blocks = sdk::ceil_div(repair.step, block_threads * check_loads);
  const dim3 find_grid = checked_grid(segments * find_blocks);
  const dim3 check_grid = checked_grid(segments * check_blocks);
  const uint64_t peak_bytes = segments * peak_kinds * sizeof(sdk::real_t<T>);
  const auto step = [=](const sdk::Launch& launch, char* peaks) {
    const cudaStream_t stream = sdk::cuda::stream_of(launch);
    RepairArguments arguments{repair,
                              find_blocks,
                              places.samples.address(launch),
                              places.filters.address(launch),
                              places.responses.address(launch),
                              places.results.address(launch),
                              peaks};
    sdk::cuda::check(cudaMemsetAsync(peaks, 0, peak_bytes, stream), "clearing the peaks");
    find.launch(find_grid, arguments, stream);
    arguments.blocks = check_blocks;
    check.launch(check_grid, arguments, stream);
  };
  sequence.add_step(step, peak_bytes);
}

}  // namespace
}  // namespace cuda

void add_repair(sdk::Sequence& sequence, const sdk::Request& /*request*/, const Repair& repair,
                const RepairPlaces& places) {
  sdk::with_element_type<float, double, sdk::c64, sdk::c128>(
      repair.dtype, [&]<class T>(T) { cuda::add_kernels<T>(sequence, repair, places); });
}

}  // namespace oprack::signal
