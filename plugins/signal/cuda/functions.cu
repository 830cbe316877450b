// Copies, the symmetry of half spectra, and direct convolution.
#include "cuda/functions.hpp"

namespace oprack::signal::cuda {
namespace {

using sdk::cuda::Aligned;

template <class From, class To>
__global__ void __launch_bounds__(block_threads)
    copy_tile(const __grid_constant__ CopyArguments arguments) {
  constexpr int count = CopyArguments::columns_per_thread;
  const CopyLoops& loops = arguments.loops;
  const auto across = static_cast<unsigned>(arguments.across);
  const auto down = static_cast<unsigned>(arguments.down);
  const int lanes = 1 << arguments.lane_bits;
  const int64_t first = int64_t{blockIdx.x % across} * count * lanes + (threadIdx.x & (lanes - 1));
  const int64_t row = int64_t{blockIdx.x / across % down} * (block_threads >> arguments.lane_bits) +
                      (threadIdx.x >> arguments.lane_bits);
  if (row >= loops.rows.extent) return;

  const CopyLoops::Origin origin = loops.origin(blockIdx.x / across / down);
  const int64_t from_row = loops.rows.source_index(row, loops.wraps);
  const bool is_padding = origin.is_padding || from_row < 0;
  const auto* from = static_cast<const Aligned<From>*>(arguments.from) + origin.from +
                     from_row * loops.rows.from_stride;
  auto* to = static_cast<Aligned<To>*>(arguments.to) + origin.to + row * loops.rows.to_stride;

  // All loads come before the first store, so that they are in flight together.
  Aligned<From> values[count] = {};
  Aligned<To> results[count] = {};
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int64_t column = first + i * lanes;
    const int64_t source = loops.columns.source_index(column, loops.wraps);
    if (column >= loops.columns.extent || is_padding || source < 0) continue;
    values[i] = from[source * loops.columns.from_stride];
    if constexpr (sdk::is_same<From, Factor<sdk::real_t<To>>>) {
      results[i] = to[column * loops.columns.to_stride];
    }
  }
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int64_t column = first + i * lanes;
    deliver(values[i].value, results[i].value, arguments.scale);
    if (column < loops.columns.extent) to[column * loops.columns.to_stride] = results[i];
  }
}

// At frequency 0 and at the highest one, each value must be the conjugate of its mirror image.
template <class T>
__global__ void __launch_bounds__(block_threads) make_symmetric(const SymmetryArguments arguments) {
  const int64_t line = int64_t{blockIdx.x} * block_threads + threadIdx.x;
  const int64_t row = line % arguments.rows;
  const int64_t plane = line / arguments.rows % arguments.planes;
  const int64_t mirror = line + (row > 0 ? arguments.rows - 2 * row : 0) +
                         (plane > 0 ? arguments.planes - 2 * plane : 0) * arguments.rows;
  if (line >= arguments.lines || mirror < line) return;
  const int64_t highest = arguments.length / 2;
  auto* column = static_cast<sdk::complex<T>*>(arguments.spectra) + blockIdx.y * highest;
  sdk::complex<T>& a = column[line * (highest + 1)];
  sdk::complex<T>& b = column[mirror * (highest + 1)];
  if (mirror == line) {
    a.im = 0;
  } else {
    a = {a.re / 2 + b.re / 2, a.im / 2 - b.im / 2};
    b = {a.re, -a.im};
  }
}

template <class T>
struct Row {
  using Part = sdk::real_t<T>;

  const ConvolveArguments::Operand& operand;
  oprack_dtype part;
  int64_t offset = 0;

  __device__ T get(int64_t index) const {
    const int64_t at = offset + index * operand.stride;
    if constexpr (sdk::is_complex<T>) {
      return operand.is_complex ? T{get_part(2 * at), get_part(2 * at + 1)} : T{get_part(at), 0};
    } else {
      return get_part(at);
    }
  }

  __device__ void set(int64_t index, T value) const {
    const int64_t at = offset + index * operand.stride;
    if constexpr (sdk::is_complex<T>) {
      set_part(2 * at, value.re);
      set_part(2 * at + 1, value.im);
    } else {
      set_part(at, value);
    }
  }

 private:
  // Calls `body` with the array of parts, as they are stored.
  template <class Body>
  __device__ auto with_parts(Body body) const {
    if (sizeof(Part) == 8 || part.bits != 16) return body(static_cast<Part*>(operand.data));
    if (part.code == OPRACK_CODE_BFLOAT) return body(static_cast<sdk::bf16*>(operand.data));
    return body(static_cast<sdk::f16*>(operand.data));
  }
  __device__ Part get_part(int64_t at) const {
    return with_parts([&](auto* parts) { return sdk::element_cast<Part>(parts[at]); });
  }
  __device__ void set_part(int64_t at, Part value) const {
    with_parts([&]<class Stored>(Stored* parts) { parts[at] = sdk::element_cast<Stored>(value); });
  }
};

template <class T>
__device__ void add_product(T& sum, T a, T b) {
  if constexpr (sdk::is_complex<T>) {
    sum.re = fma(a.re, b.re, fma(-a.im, b.im, sum.re));
    sum.im = fma(a.re, b.im, fma(a.im, b.re, sum.im));
  } else {
    sum = fma(a, b, sum);
  }
}

template <class T>
__device__ bool is_finite(T value) {
  if constexpr (sdk::is_complex<T>) {
    return isfinite(value.re) && isfinite(value.im);
  } else {
    return isfinite(value);
  }
}

// Each thread keeps a window of samples in registers, and slides it along the reversed taps.
template <class T>
__global__ void __launch_bounds__(ConvolveArguments::threads)
    convolve(const __grid_constant__ ConvolveArguments arguments) {
  constexpr int threads = ConvolveArguments::threads;
  constexpr int width = ConvolveArguments::results_per_thread;
  constexpr int tile_results = ConvolveArguments::tile_results;
  constexpr int tile_taps = threads / width * width;
  __shared__ Aligned<T> samples[tile_results + threads];
  __shared__ Aligned<T> taps[threads];
  const int thread = static_cast<int>(threadIdx.x);

  for (int64_t tile = blockIdx.x; tile < arguments.tiles; tile += gridDim.x) {
    Row<T> signal{arguments.signal, arguments.part};
    Row<T> filter{arguments.filter, arguments.part};
    Row<T> out{arguments.out, arguments.part};
    int64_t rest = tile / arguments.row_tiles;
    const int64_t first = (tile - rest * arguments.row_tiles) * tile_results;
    for (int axis = arguments.batch_rank - 1; axis >= 0; --axis) {
      const int64_t index = rest % arguments.batch_shape[axis];
      rest /= arguments.batch_shape[axis];
      signal.offset += index * arguments.signal.batch_strides[axis];
      filter.offset += index * arguments.filter.batch_strides[axis];
      out.offset += index * arguments.out.batch_strides[axis];
    }

    T sums[width] = {};
    for (int64_t tap = 0; tap < arguments.taps; tap += tile_taps) {
      const int count = static_cast<int>(min(int64_t{tile_taps}, arguments.taps - tap));
      const int64_t origin = arguments.kept.first + first - (tap + count - 1);
      const auto is_sample = [&](int i) {
        return origin + i >= 0 && origin + i < arguments.samples;
      };
      T loaded[width + 1];
#pragma unroll
      for (int i = 0; i <= width; ++i) {
        const int at = thread + i * threads;
        loaded[i] = at < tile_results + count && is_sample(at) ? signal.get(origin + at) : T{};
      }
      const T own_tap = thread < count ? filter.get(tap + count - 1 - thread) : T{};
#pragma unroll
      for (int i = 0; i <= width; ++i) samples[thread + i * threads].value = loaded[i];
      taps[thread].value = own_tap;
      const bool are_finite = __syncthreads_and(is_finite(own_tap));

      const Aligned<T>* mine = samples + thread * width;
      if (!are_finite) {
        // The padding must not meet such a tap, as their product would be NaN.
        for (int j = 0; j < count; ++j) {
#pragma unroll
          for (int i = 0; i < width; ++i) {
            if (is_sample(thread * width + i + j))
              add_product(sums[i], mine[i + j].value, taps[j].value);
          }
        }
      } else if (first + thread * width < arguments.kept.count) {
        T window[width];
#pragma unroll
        for (int i = 0; i < width; ++i) window[i] = mine[i].value;
        for (int group = 0; group < count; group += width) {
#pragma unroll
          for (int j = 0; j < width; ++j) {
            if (group + j >= count) break;
            const T factor = taps[group + j].value;
#pragma unroll
            for (int i = 0; i < width; ++i) add_product(sums[i], window[(i + j) % width], factor);
            window[j] = mine[group + j + width].value;
          }
        }
      }
      __syncthreads();
    }

    // Through shared memory, so that neighbouring threads store neighbouring results.
#pragma unroll
    for (int i = 0; i < width; ++i) samples[thread * width + i].value = sums[i];
    __syncthreads();
    for (int at = thread; at < tile_results && first + at < arguments.kept.count; at += threads) {
      out.set(first + at, samples[at].value);
    }
    __syncthreads();
  }
}

}  // namespace

DeviceFunction<CopyArguments> copy_function(const Copy& copy) {
  return with_element_types(copy.from.dtype, copy.to.dtype, copy.scale != 1, copy.multiplies,
                            []<class From, class To>(From, To) {
                              return DeviceFunction<CopyArguments>(copy_tile<From, To>,
                                                                   block_threads);
                            });
}

DeviceFunction<SymmetryArguments> symmetry_function(oprack_dtype part) {
  return {part == OPRACK_F64 ? make_symmetric<double> : make_symmetric<float>, block_threads};
}

DeviceFunction<ConvolveArguments> convolve_function(oprack_dtype compute) {
  return sdk::with_element_type<float, double, sdk::c64, sdk::c128>(compute, []<class T>(T) {
    return DeviceFunction<ConvolveArguments>(convolve<T>, ConvolveArguments::threads);
  });
}

}  // namespace oprack::signal::cuda
