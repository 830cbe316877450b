// Bluestein's algorithm for a short line, in one kernel that reads and writes the line only once.
//
// A block takes one line. Thread t keeps elements t, t + threads, ... of the padded line in 16
// registers. The FFT is Stockham's with radix 16: the threads exchange elements through shared
// memory between stages, and the last stage leaves its results in the same arrangement as the
// input. So the spectrum is multiplied by the response, and transformed back, without leaving the
// registers.
#include "common/roots.hpp"
#include "cuda/copy.hpp"
#include "cuda/fft/chirp.hpp"

namespace oprack::signal::cuda {
namespace {

using sdk::complex;
using sdk::cuda::Aligned;

constexpr int per_thread = 16;

struct ChirpArguments {
  struct Operand {
    void* data;
    int64_t stride;
    int64_t batch_strides[OPRACK_MAX_RANK];
  };

  Operand from, to;
  int batch_rank;
  unsigned batch_shape[OPRACK_MAX_RANK];
  int length;
  double headroom, scale, guarded_scale;  // guarded_scale is scale / headroom
  const void* chirp;
  const void* response;
  // For each stage but the first, from index span - 16 on: the factors [radix - 1, span].
  const void* twiddles;
};

template <class T>
__device__ __forceinline__ complex<T> product(complex<T> a, complex<T> b) {
  return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}

// The DFT of x[0], x[step], ..., for a radix of 2, 4, 8 or 16.
template <int radix, int step, class T>
__device__ __forceinline__ void butterfly(const complex<T>* x, complex<T>* y) {
  if constexpr (radix == 1) {
    y[0] = x[0];
  } else {
    complex<T> even[radix / 2], odd[radix / 2];
    butterfly<radix / 2, 2 * step>(x, even);
    butterfly<radix / 2, 2 * step>(x + step, odd);
#pragma unroll
    for (int k = 0; k < radix / 2; ++k) {
      constexpr auto root_half = static_cast<T>(0.70710678118654752440);
      constexpr auto cosine = static_cast<T>(0.92387953251128675613);  // cos(pi / 8)
      constexpr auto sine = static_cast<T>(0.38268343236508977173);
      const int sixteenths = 16 * k / radix;
      complex<T> turned = odd[k];
      if (sixteenths % 4 == 1) turned = product(turned, {cosine, -sine});
      if (sixteenths % 4 == 2) turned = product(turned, {root_half, -root_half});
      if (sixteenths % 4 == 3) turned = product(turned, {sine, -cosine});
      if (sixteenths >= 4) turned = {turned.im, -turned.re};
      y[k] = {even[k].re + turned.re, even[k].im + turned.im};
      y[k + radix / 2] = {even[k].re - turned.re, even[k].im - turned.im};
    }
  }
}

// A gap after every 16 elements keeps the exchanges free of bank conflicts.
__host__ __device__ constexpr int spaced(int index) { return index + index / 16; }

// Runs the stage that combines transforms of length `span`, and all later stages.
template <int size, int span, class T>
__device__ __forceinline__ void run_stages(complex<T> (&x)[per_thread],
                                           const Aligned<complex<T>>* twiddles,
                                           Aligned<complex<T>>* shared) {
  constexpr int threads = size / per_thread;
  constexpr int radix = size / span < per_thread ? size / span : per_thread;
  constexpr int count = per_thread / radix;  // the number of butterflies for each thread
  const unsigned thread = threadIdx.x % threads;
#pragma unroll
  for (int b = 0; b < count; ++b) {
    if constexpr (span > 1) {
      const auto* factors = twiddles + (span - 16) + (thread + b * threads) % span;
#pragma unroll
      for (int r = 1; r < radix; ++r) {
        const Aligned<complex<T>> factor = factors[(r - 1) * span];
        x[b + r * count] = product(x[b + r * count], factor.value);
      }
    }
    complex<T> y[radix];
    butterfly<radix, count>(x + b, y);
#pragma unroll
    for (int r = 0; r < radix; ++r) x[b + r * count] = y[r];
  }
  if constexpr (span * radix < size) {
    Aligned<complex<T>>* target = shared + spaced(thread / span * span * radix + thread % span);
    __syncthreads();
#pragma unroll
    for (int r = 0; r < radix; ++r) target[spaced(r * span)] = {x[r]};
    __syncthreads();
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      const Aligned<complex<T>> element = shared[spaced(thread) + spaced(i * threads)];
      x[i] = element.value;
    }
    run_stages<size, span * radix>(x, twiddles, shared);
  }
}

template <class T, int size>
__global__ void __launch_bounds__(size / per_thread, (sizeof(T) == 4 ? 8192 : 4096) / size)
    transform_line(const __grid_constant__ ChirpArguments arguments) {
  using Element = Aligned<complex<T>>;
  constexpr int threads = size / per_thread;
  extern __shared__ Aligned<sdk::c128> shared[];
  const int thread = static_cast<int>(threadIdx.x);
  const auto* from = static_cast<const Element*>(arguments.from.data);
  auto* to = static_cast<Element*>(arguments.to.data);
  unsigned rest = blockIdx.x;
  for (int axis = arguments.batch_rank - 1; axis >= 0; --axis) {
    const int64_t index = rest % arguments.batch_shape[axis];
    rest /= arguments.batch_shape[axis];
    from += index * arguments.from.batch_strides[axis];
    to += index * arguments.to.batch_strides[axis];
  }
  const auto table = [](const void* address, int index) {
    const Element element = static_cast<const Element*>(address)[index];
    return element.value;
  };

  // The second half of the padded line is always 0.
  complex<T> x[per_thread] = {};
  bool is_ordinary = false;
#pragma unroll
  for (int i = 0; i < per_thread / 2; ++i) {
    const int j = thread + i * threads;
    const Element element = j < arguments.length ? from[j * arguments.from.stride] : Element{};
    x[i] = element.value;
    is_ordinary |= fmax(fabs(x[i].re), fabs(x[i].im)) >= least_ordinary<T>;
  }
  is_ordinary = __syncthreads_or(is_ordinary);
  const T before = is_ordinary ? static_cast<T>(arguments.headroom) : 1;
#pragma unroll
  for (int i = 0; i < per_thread / 2; ++i) {
    const int j = min(thread + i * threads, arguments.length - 1);
    x[i] = product({x[i].re * before, x[i].im * before}, table(arguments.chirp, j));
  }

  // The inverse FFT is a forward FFT between two conjugations.
#pragma unroll 1
  for (int round = 0;; ++round) {
    run_stages<size, 1>(x, static_cast<const Element*>(arguments.twiddles),
                        reinterpret_cast<Element*>(shared));
    if (round == 1) break;
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
      x[i] = product(x[i], table(arguments.response, thread + i * threads));
      x[i].im = -x[i].im;
    }
  }

  const auto after = static_cast<T>(is_ordinary ? arguments.guarded_scale : arguments.scale);
#pragma unroll
  for (int i = 0; i < per_thread / 2; ++i) {
    const int k = thread + i * threads;
    const complex<T> y =
        product({x[i].re, -x[i].im}, table(arguments.chirp, min(k, arguments.length - 1)));
    if (k < arguments.length) to[k * arguments.to.stride] = {{y.re * after, y.im * after}};
  }
}

template <class T, int size = 512>
DeviceFunction<ChirpArguments> function_for(int64_t padded) {
  if constexpr (size < longest_fused_chirp(sdk::dtype_of<T>)) {
    if (size < padded) return function_for<T, 2 * size>(padded);
  }
  return {transform_line<T, size>, size / per_thread, spaced(size) * sizeof(complex<T>)};
}

template <class T>
std::shared_ptr<void> upload_twiddles(const sdk::Host& host, int64_t size) {
  std::vector<complex<T>> twiddles;
  for (int64_t span = per_thread; span < size; span *= per_thread) {
    const int64_t radix = std::min<int64_t>(size / span, per_thread);
    const Roots roots(span * radix, false);
    for (int64_t r = 1; r < radix; ++r) {
      for (int64_t k = 0; k < span; ++k) twiddles.push_back(roots.at<T>(r * k));
    }
  }
  return host.allocate(twiddles.size() * sizeof(twiddles[0]), twiddles.data());
}

template <class T>
class FusedChirp : public Step {
 public:
  FusedChirp(const sdk::Host& host, const Pass& pass, int64_t padded, ChirpTables tables)
      : function_(function_for<T>(padded)),
        grid_(checked_grid(sdk::element_count(pass.to, 1))),
        tables_(std::move(tables)),
        twiddles_(upload_twiddles<T>(host, padded)) {
    const sdk::Layout* operands[] = {&pass.to, &pass.from};
    const sdk::Loop batch =
        sdk::make_loop(operands, pass.to.rank - 1, sdk::LoopOrder::first_operand);
    arguments_.from.stride = sdk::stride(pass.from, -1);
    arguments_.to.stride = sdk::stride(pass.to, -1);
    arguments_.batch_rank = batch.rank;
    for (int axis = 0; axis < batch.rank; ++axis) {
      arguments_.batch_shape[axis] = static_cast<unsigned>(batch.shape[axis]);
      arguments_.to.batch_strides[axis] = batch.strides[0][axis];
      arguments_.from.batch_strides[axis] = batch.strides[1][axis];
    }
    arguments_.length = static_cast<int>(pass.axes[0].length);
    arguments_.headroom = headroom_for(arguments_.length);
    arguments_.scale = pass.scale;
    arguments_.guarded_scale = pass.scale / arguments_.headroom;
    arguments_.chirp = tables_.chirp.get();
    arguments_.response = tables_.response.get();
    arguments_.twiddles = twiddles_.get();
  }

  void run(const void* from, void* to, char* /*workspace*/, void* stream) const override {
    ChirpArguments bound = arguments_;
    bound.from.data = const_cast<void*>(from);
    bound.to.data = to;
    function_.launch(grid_, bound, static_cast<cudaStream_t>(stream));
  }

 private:
  DeviceFunction<ChirpArguments> function_;
  dim3 grid_;
  ChirpTables tables_;
  std::shared_ptr<void> twiddles_;
  ChirpArguments arguments_{};
};

}  // namespace

std::unique_ptr<Step> plan_fused_chirp(const sdk::Host& host, const Pass& pass, int64_t padded,
                                       const ChirpTables& tables) {
  if (pass.part_dtype() == OPRACK_F64)
    return std::make_unique<FusedChirp<double>>(host, pass, padded, tables);
  return std::make_unique<FusedChirp<float>>(host, pass, padded, tables);
}

}  // namespace oprack::signal::cuda
