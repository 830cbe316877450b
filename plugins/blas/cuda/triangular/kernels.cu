// Products and systems with small triangles, and systems with large ones and few columns.
#include "cuda/common/division.cuh"
#include "cuda/common/strips.cuh"
#include "cuda/triangular/kernels.hpp"

namespace oprack::blas::cuda {
namespace {

// A lower triangle in shared memory. Each lane of a team keeps its own rows of b in registers. Step
// k shuffles row k to all lanes, which add its multiple to their rows below it.
template <class T>
struct LeafTriangle {
  const TriangularArguments& arguments;
  const Aligned<T>* a;
  int n, pitch, lane, lanes;

  // An element of this lane's row i. Callers discard elements above the diagonal or past row n.
  OPRACK_DEVICE T at(int i, int column) const {
    return conjugate_if(arguments.a.conjugate,
                        load<T>(a + min(lane + i * warp_size, n - 1) * pitch + column));
  }

  // Replaces this lane's rows of some columns by those of the product or the solution.
  template <bool solves, int height, int width>
  OPRACK_DEVICE void apply(T (&totals)[height][width]) const {
#pragma unroll
    for (int turn = 0; turn < height; ++turn) {
      const int i = solves ? turn : height - 1 - turn;
      const T diagonal =
          arguments.is_unit ? from_parts<T>(1) : at(i, min(lane + i * warp_size, n - 1));
      // The chain of steps uses the fast division, and the stored solution the accurate one.
      const Reciprocal<T> reciprocal(diagonal);
      T offered[width];
#pragma unroll
      for (int j = 0; j < width; ++j) {
        offered[j] = solves ? reciprocal.times(totals[i][j]) : totals[i][j];
        if (!solves) totals[i][j] = multiply(diagonal, totals[i][j]);
      }
#pragma unroll 2
      for (int step = i * warp_size; step < min(n - 1, (i + 1) * warp_size); ++step) {
        T factors[height];
#pragma unroll
        for (int below = i; below < height; ++below)
          factors[below] = solves ? negate(at(below, step)) : at(below, step);
#pragma unroll
        for (int j = 0; j < width; ++j) {
          const T x = from_lane(offered[j], step, lanes);
          totals[i][j] = select(lane + i * warp_size > step,
                                multiply_add(factors[i], x, totals[i][j]), totals[i][j]);
          if (solves) offered[j] = reciprocal.times(totals[i][j]);
#pragma unroll
          for (int below = i + 1; below < height; ++below)
            totals[below][j] = multiply_add(factors[below], x, totals[below][j]);
        }
      }
      if constexpr (solves) {
        if (arguments.is_unit) continue;
#pragma unroll
        for (int j = 0; j < width; ++j) totals[i][j] = divide(totals[i][j], diagonal);
      }
    }
  }
};

template <class T, int height, int width>
OPRACK_DEVICE void apply_to_strip(const TriangularArguments& arguments, const Seat& seat,
                                  const Aligned<T>* a, Aligned<T>* b) {
  const Strips& strips = arguments.strips;
  T totals[height][width] = {};
  const auto for_each = [&](auto action) {
#pragma unroll
    for (int i = 0; i < height; ++i) {
#pragma unroll
      for (int j = 0; j < width; ++j) {
        const int column = j * strips.teams + seat.team;
        if (seat.is_active && seat.row(i) < arguments.n && column < strips.width) {
          action(totals[i][j], b + seat.row(i) * strips.b.pitch + column);
        }
      }
    }
  };
  const T alpha = from_parts<T>(arguments.alpha.real, arguments.alpha.imag);
  for_each([&](T& total, const Aligned<T>* address) { total = scale(alpha, load<T>(address)); });
  const LeafTriangle<T> triangle{arguments,      a,         arguments.n,
                                 strips.a.pitch, seat.lane, strips.lanes};
  if (arguments.solves) {
    triangle.template apply<true>(totals);
  } else {
    triangle.template apply<false>(totals);
  }
  for_each([](T total, Aligned<T>* address) { store(address, total); });
}

template <class T, int height>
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
      apply_to_strip<T, height, team_columns>(arguments, seat, a + seat.matrix * strips.a.area,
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

// Each block solves `leaf_order` rows of one column, and waits for the blocks above it by polling a
// progress counter. Blocks take their work in ticket order, so a block waits only for blocks that
// have already started, and cannot deadlock.
template <class T>
__global__ void __launch_bounds__(staging_threads)
    chain(const __grid_constant__ ChainArguments arguments) {
  constexpr int sharers = staging_threads / leaf_order;
  constexpr int run = leaf_order / sharers;
  constexpr int pitch = odd_pitch(leaf_order);
  __shared__ unsigned passed;
  __shared__ Aligned<T> remainders[leaf_order];
  const TriangularArguments& system = arguments.system;
  if (threadIdx.x == 0) passed = atomicAdd(arguments.counters, 1);
  __syncthreads();
  const int tile = passed / arguments.problems;
  const int problem = passed % arguments.problems;
  const int columns = static_cast<int>(system.strips.columns);
  unsigned* progress = arguments.counters + 1 + problem;
  const int top = tile * leaf_order;
  const int rows = min(system.n - top, leaf_order);
  const int row = min(static_cast<int>(threadIdx.x / sharers), rows - 1);
  const int first = threadIdx.x % sharers;
  const Aligned<T>* a = address_of<T>(system.a, problem / columns, top + row, 0);
  Aligned<T>* x = address_of<T>(system.out, problem / columns, 0, problem % columns);
  const int64_t a_step = system.a.column_stride, x_step = system.out.row_stride;

  Aligned<T>* diagonal = dynamic_shared<T>();
  const bool has_row = threadIdx.x / sharers < rows;
  for (int column = first; has_row && column <= row; column += sharers) {
    __pipeline_memcpy_async(diagonal + row * pitch + column, a + (top + column) * a_step,
                            sizeof(T));
  }
  T total = first == 0 ? load<T>(x + (top + row) * x_step) : T{};
  await_staging();

  for (int earlier = 0, known = 0; earlier < tile; ++earlier) {
    const int left = earlier * leaf_order + first;
    T factors[run], sum{};
#pragma unroll
    for (int i = 0; i < run; ++i) factors[i] = load<T>(a + (left + i * sharers) * a_step);
    if (known <= earlier) {
      __syncthreads();
      while (threadIdx.x == 0 && known <= earlier) {
        asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(known) : "l"(progress) : "memory");
      }
      if (threadIdx.x == 0) passed = known;
      __syncthreads();
      known = passed;
    }
#pragma unroll
    for (int i = 0; i < run; ++i) {
      sum = multiply_add(conjugate_if(system.a.conjugate, factors[i]),
                         load<T>(x + (left + i * sharers) * x_step), sum);
    }
    total = add(total, negate(sum));
  }
#pragma unroll
  for (int distance = 1; distance < sharers; distance *= 2)
    total = add(total, from_lane(total, threadIdx.x ^ distance));
  if (first == 0) store(remainders + threadIdx.x / sharers, total);
  __syncthreads();
  if (threadIdx.x >= warp_size) return;

  const int lane = threadIdx.x;
  T totals[lane_rows][1];
#pragma unroll
  for (int i = 0; i < lane_rows; ++i) totals[i][0] = load<T>(remainders + lane + i * warp_size);
  LeafTriangle<T>{system, diagonal, rows, pitch, lane, warp_size}.template apply<true>(totals);
#pragma unroll
  for (int i = 0; i < lane_rows; ++i) {
    if (lane + i * warp_size < rows) store(x + (top + lane + i * warp_size) * x_step, totals[i][0]);
  }
  __syncwarp();
  if (lane == 0)
    asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(progress), "r"(tile + 1) : "memory");
}

template <class T>
__global__ void __launch_bounds__(staging_threads)
    repair(const __grid_constant__ TriangularArguments product) {
  const int64_t own = int64_t{blockIdx.x} * staging_threads + threadIdx.x;
  const int64_t columns = product.strips.columns;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  const bool is_spoilt = own < product.batch * columns &&
                         !isfinite(magnitude(load<T>(address_of<T>(product.out, own / columns,
                                                                   product.n - 1, own % columns))));
  // The warp takes its spoilt columns in turn, with a row in each lane.
  for (unsigned left = __ballot_sync(all_lanes, is_spoilt); left != 0; left &= left - 1) {
    const int64_t index = own - lane + __ffs(static_cast<int>(left)) - 1;
    const int64_t matrix = index / columns, column = index % columns;
    const Aligned<T>* b = address_of<T>(product.b, matrix, 0, column);
    __syncwarp();
    for (int row = lane; row < product.n; row += warp_size) {
      const Aligned<T>* a = address_of<T>(product.a, matrix, row, 0);
      T sum = product.is_unit ? load<T>(b + row * product.b.row_stride) : T{};
      for (int k = 0; k < row + !product.is_unit; ++k) {
        sum = multiply_add(
            conjugate_if(product.a.conjugate, load<T>(a + k * product.a.column_stride)),
            load<T>(b + k * product.b.row_stride), sum);
      }
      store(address_of<T>(product.out, matrix, row, column), scale(product.alpha, sum));
    }
  }
}

}  // namespace

DeviceFunction<TriangularArguments> column_repair(oprack_dtype dtype) {
  return with_compute_type(dtype,
                           []<class T>(T) { return DeviceFunction(repair<T>, staging_threads); });
}

DeviceFunction<TriangularArguments> triangular_leaf(oprack_dtype dtype, int n,
                                                    size_t shared_bytes) {
  return with_compute_type(dtype, [=]<class T>(T) {
    return DeviceFunction(n > warp_size ? triangular<T, lane_rows> : triangular<T, 1>,
                          staging_threads, shared_bytes);
  });
}

DeviceFunction<ChainArguments> chained_substitution(oprack_dtype dtype) {
  return with_compute_type(dtype, []<class T>(T) {
    return DeviceFunction(chain<T>, staging_threads,
                          leaf_order * odd_pitch(leaf_order) * sizeof(T));
  });
}

}  // namespace oprack::blas::cuda
