// Reductions along the rows of matrices: dot products, asum, nrm2 and iamax. Each thread reduces
// runs of a row in registers. The threads of a row then join their results, first by shuffles and
// then through shared memory.
#include "cuda/gemm/products.cuh"
#include "cuda/vector/kernels.hpp"

namespace oprack::blas::cuda {
namespace {

// Each reduction defines a State whose identity is {}. `take` adds an element to a state, `join`
// combines two states, and `write` stores the final result.
template <class T>
struct Product {
  using State = Aligned<T>;
  static OPRACK_DEVICE void take(State& sum, T a, T b, int64_t) {
    sum.at[0] = multiply_add(a, b, sum.at[0]);
  }
  static OPRACK_DEVICE State join(State x, State y) { return {{add(x.at[0], y.at[0])}}; }
  static OPRACK_DEVICE void write(const ReductionArguments& arguments, int64_t matrix, int64_t row,
                                  State sum) {
    const GemmArguments& gemm = arguments.gemm;
    T total = conjugate_if(gemm.a.conjugate, sum.at[0]);
    if (arguments.is_unit) total = add(total, load<T>(address_of<T>(gemm.b, matrix, row, 0)));
    ResultWriter<T>(gemm, matrix).write(row, 0, total);
  }
};

template <class T>
struct Asum {
  using State = sdk::real_t<T>;
  static OPRACK_DEVICE void take(State& sum, T a, T, int64_t) { sum += magnitude(a); }
  static OPRACK_DEVICE State join(State x, State y) { return x + y; }
  static OPRACK_DEVICE void write(const ReductionArguments& arguments, int64_t matrix, int64_t,
                                  State sum) {
    store(address_of<State>(arguments.gemm.out, matrix, 0, 0), sum);
  }
};

// Blue's method: huge and tiny numbers are scaled, and have sums of their own.
template <class T>
struct Nrm2 {
  using R = sdk::real_t<T>;
  static constexpr R limit = sizeof(R) == 4 ? 0x1p40 : 0x1p400;
  static constexpr R up = sizeof(R) == 4 ? 0x1p86 : 0x1p600;
  static constexpr R down = 1 / up;
  struct State {
    R tiny, usual, huge;
  };

  // Most runs need no scaling: if the unscaled sum is in range, no square that matters overflowed
  // or underflowed. Returns false, and adds nothing, if the run does need scaling.
  template <int run, class Counts>
  static OPRACK_DEVICE bool take_unscaled(State& sums, const T (&values)[run], Counts counts) {
    R sum = 0;
#pragma unroll
    for (int i = 0; i < run; ++i) {
      if (!counts(i)) continue;
      sum = fma(real_part(values[i]), real_part(values[i]), sum);
      if constexpr (sdk::is_complex<T>) sum = fma(values[i].im, values[i].im, sum);
    }
    const bool is_in_range = sum < limit * limit && sum > 1 / (limit * limit);
    if (is_in_range) sums.usual += sum;
    return is_in_range;
  }

  static OPRACK_DEVICE void take_part(State& sums, R x) {
    const bool is_huge = fabs(x) > limit, is_tiny = fabs(x) < 1 / limit;
    x *= is_huge ? down : is_tiny ? up : 1;
    if (is_huge) sums.huge = fma(x, x, sums.huge);
    if (is_tiny) sums.tiny = fma(x, x, sums.tiny);
    if (!is_huge && !is_tiny) sums.usual = fma(x, x, sums.usual);
  }
  static OPRACK_DEVICE void take(State& sums, T a, T, int64_t) {
    take_part(sums, real_part(a));
    if constexpr (sdk::is_complex<T>) take_part(sums, a.im);
  }
  static OPRACK_DEVICE State join(State x, State y) {
    return {x.tiny + y.tiny, x.usual + y.usual, x.huge + y.huge};
  }
  static OPRACK_DEVICE void write(const ReductionArguments& arguments, int64_t matrix, int64_t,
                                  State sums) {
    const R norm = sums.huge != 0    ? sqrt(sums.huge + sums.usual * down * down) * up
                   : sums.usual != 0 ? sqrt(sums.usual + sums.tiny * down * down)
                                     : sqrt(sums.tiny) * down;
    store(address_of<R>(arguments.gemm.out, matrix, 0, 0), norm);
  }
};

template <class T>
struct Iamax {
  // A magnitude's bits order it. Every NaN has the greatest key, and key 0 means no element.
  using Key = std::conditional_t<sizeof(sdk::real_t<T>) == 4, uint32_t, uint64_t>;
  struct State {
    Key key;
    int64_t index;
  };

  static OPRACK_DEVICE void take(State& best, T a, T, int64_t index) {
    const auto size = magnitude(a);
    const Key key = isnan(size) ? ~Key{0} : sdk::reinterpret<Key>(size) + 1;
    if (key > best.key) best = {key, index};
  }
  static OPRACK_DEVICE State join(State x, State y) {
    return y.key > x.key || (y.key == x.key && y.index < x.index) ? y : x;
  }
  static OPRACK_DEVICE void write(const ReductionArguments& arguments, int64_t matrix, int64_t,
                                  State best) {
    address_of<int64_t>(arguments.gemm.out, matrix, 0, 0)->at[0] = best.key == 0 ? -1 : best.index;
  }
};

// Adds the elements i of a run for which `counts(i)` holds. Element i has the index k + i lanes.
template <class Op, class T, int run, class Counts>
OPRACK_DEVICE void take_elements(typename Op::State& total, const T (&a)[run], const T (&b)[run],
                                 bool conjugates_b, int64_t k, int lanes, Counts counts) {
  if constexpr (sdk::is_same<Op, Nrm2<T>>) {
    if (Op::take_unscaled(total, a, counts)) return;
  }
  typename Op::State state{};
#pragma unroll
  for (int i = 0; i < run; ++i) {
    if (counts(i)) Op::take(state, a[i], conjugate_if(conjugates_b, b[i]), k + i * lanes);
  }
  total = Op::join(total, state);
}

// Reduces every `lanes`th element of the block's part of a row, from the `lane`th on.
template <class T, class Op>
OPRACK_DEVICE typename Op::State reduce_part(const ReductionArguments& arguments, int64_t matrix,
                                             int64_t row, int lane) {
  constexpr int run = run_length(sizeof(T));
  constexpr bool has_b = sdk::is_same<Op, Product<T>>;
  const GemmArguments& gemm = arguments.gemm;
  const int lanes = arguments.lanes;
  int64_t k = blockIdx.y * arguments.part_length;
  int64_t begin = k, end = min(k + arguments.part_length, gemm.k);
  if (has_b && arguments.region == Region::lower) end = min(end, row + !arguments.is_unit);
  if (has_b && arguments.region == Region::upper) begin = max(begin, row + arguments.is_unit);
  // Skip only whole runs, so that the threads of neighbouring rows read the same columns.
  k += ((begin - k) & -int64_t{run * lanes}) + lane;

  const Aligned<T>* a = address_of<T>(gemm.a, matrix, row, k);
  const Aligned<T>* b = has_b ? address_of<T>(gemm.b, matrix, k, 0) : nullptr;
  const int64_t a_step = lanes * gemm.a.column_stride, b_step = lanes * gemm.b.row_stride;
  typename Op::State total{};
  const auto take_run = [&](auto counts) {
    T x[run], y[run] = {};
#pragma unroll
    for (int i = 0; i < run; ++i, a += a_step, b += b_step) {
      if (counts(i)) x[i] = load<T>(a);
      if (has_b && counts(i)) y[i] = load<T>(b);
    }
    take_elements<Op>(total, x, y, gemm.a.conjugate, k, lanes, counts);
  };
#pragma unroll 1
  for (; k < end; k += run * lanes) {
    const int from = static_cast<int>(max(begin - k, int64_t{0}));
    const int to = static_cast<int>(min(end - k, int64_t{run * lanes}));
    if (from == 0 && to > (run - 1) * lanes) {
      take_run([](int) { return true; });
    } else {
      take_run([&](int i) { return i * lanes >= from && i * lanes < to; });
    }
  }
  return total;
}

template <class State>
struct Words {
  unsigned at[sizeof(State) / sizeof(unsigned)];
};

// Joins the states of a row's lanes, which lie `step` threads apart. The first lane gets the
// result.
template <class Op, class State>
OPRACK_DEVICE State join_lanes(State state, int lanes, int step) {
  __shared__ State passed[vector_threads];
  for (int distance = step; distance < min(step * lanes, warp_size); distance *= 2) {
    auto words = sdk::reinterpret<Words<State>>(state);
#pragma unroll
    for (unsigned& word : words.at) word = __shfl_xor_sync(all_lanes, word, distance);
    state = Op::join(state, sdk::reinterpret<State>(words));
  }
  if (step * lanes <= warp_size || lanes == 1) return state;
  passed[threadIdx.x] = state;
  __syncthreads();
  if ((threadIdx.x & (step * lanes - step)) != 0) return state;
  const int stride = max(step, warp_size);
  for (int distance = stride; distance < step * lanes; distance += stride) {
    state = Op::join(state, passed[threadIdx.x + distance]);
  }
  return state;
}

template <class T, class Op>
__global__ void __launch_bounds__(vector_threads)
    reduce_rows(const __grid_constant__ ReductionArguments arguments) {
  using State = typename Op::State;
  static_assert(sizeof(State) <= partial_bytes);
  const GemmArguments& gemm = arguments.gemm;
  const int lanes = arguments.lanes;
  const int lane_bits = __ffs(lanes) - 1;
  const int slots = vector_threads >> lane_bits;
  const int lane =
      arguments.lanes_adjoin ? threadIdx.x & (lanes - 1) : threadIdx.x >> (__ffs(slots) - 1);
  const int slot = arguments.lanes_adjoin ? threadIdx.x >> lane_bits : threadIdx.x & (slots - 1);
  const int64_t line = int64_t{blockIdx.x} * slots + slot;
  const int64_t lines = gemm.batch * gemm.m;
  const int64_t matrix = gemm.m == 1 ? line : line < gemm.m ? 0 : line / gemm.m;
  const int64_t row = line - matrix * gemm.m;
  State* partials = static_cast<State*>(arguments.partials) + line;

  State state{};
  if (line < lines && arguments.finishes) {
#pragma unroll 4
    for (int part = lane; part < arguments.parts; part += lanes)
      state = Op::join(state, partials[part * lines]);
  } else if (line < lines) {
    state = reduce_part<T, Op>(arguments, matrix, row, lane);
  }
  state = join_lanes<Op>(state, lanes, arguments.lanes_adjoin ? 1 : slots);
  if (line >= lines || lane > 0) return;
  if (arguments.partials && !arguments.finishes) {
    partials[blockIdx.y * lines] = state;
  } else {
    Op::write(arguments, matrix, row, state);
  }
}

}  // namespace

DeviceFunction<ReductionArguments> row_reduction(oprack_dtype dtype, Reduction kind) {
  return with_compute_type(dtype, [kind]<class T>(T) {
    return DeviceFunction(kind == Reduction::product ? reduce_rows<T, Product<T>>
                          : kind == Reduction::asum  ? reduce_rows<T, Asum<T>>
                          : kind == Reduction::nrm2  ? reduce_rows<T, Nrm2<T>>
                                                     : reduce_rows<T, Iamax<T>>,
                          vector_threads);
  });
}

}  // namespace oprack::blas::cuda
