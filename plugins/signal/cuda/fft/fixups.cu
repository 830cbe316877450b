// The small kernels that run around cuFFT. On ordinary data each touches only a few elements of a
// transform, so they cost little more than their launches.
#include "cuda/fft/fixups.hpp"

#include "cuda/copy.hpp"

namespace oprack::signal::cuda {
namespace {

// A batch of transforms, seen as arrays of parts. Each transform has 2^thread_bits threads, which
// take its elements in turn. All strides count parts.
struct Transforms {
  static constexpr int elements_per_thread = 32;

  Transforms(const sdk::Layout& layout, int axes)
      : rank(layout.rank),
        batch_rank(layout.rank - axes),
        parts(sdk::is_complex_dtype(layout.dtype) ? 2 : 1),
        count(sdk::element_count(layout, axes)),
        points(sdk::element_count(layout) / count),
        thread_bits(
            std::bit_width<uint64_t>(std::max<int64_t>(points - 1, 0) / elements_per_thread)) {
    for (int axis = 0; axis < rank; ++axis) {
      shape[axis] = layout.shape[axis];
      strides[axis] = layout.strides[axis] * parts;
    }
  }

  dim3 grid() const { return checked_grid(sdk::ceil_div(count << thread_bits, block_threads)); }

  __device__ int64_t thread() const { return int64_t{blockIdx.x} * block_threads + threadIdx.x; }
  __device__ int64_t transform() const { return thread() >> thread_bits; }
  __device__ int64_t first_point() const { return thread() & ((int64_t{1} << thread_bits) - 1); }

  // The offset of a row-major index over the axes from `first` to `end`.
  __device__ int64_t offset(int64_t index, int first, int end) const {
    int64_t sum = 0;
    for (int axis = end - 1; axis > first; --axis) {
      sum += index % shape[axis] * strides[axis];
      index /= shape[axis];
    }
    return end > first ? sum + index * strides[first] : 0;
  }

  // Calls `body` with each of this thread's parts, until it returns true.
  template <class Part, class Body>
  __device__ bool any_part(Body body) const {
    Part* origin = static_cast<Part*>(data) + offset(transform(), 0, batch_rank);
    for (int64_t point = first_point(); point < points; point += int64_t{1} << thread_bits) {
      Part* element = origin + offset(point, batch_rank, rank);
      if (body(element[0]) || (parts == 2 && body(element[1]))) return true;
    }
    return false;
  }

  int rank, batch_rank, parts;
  int64_t count, points;
  int thread_bits;
  int64_t shape[OPRACK_MAX_RANK] = {};
  int64_t strides[OPRACK_MAX_RANK] = {};
  double scale = 1;
  void* data = nullptr;
  char* flags = nullptr;
};

// A transform that lies within one block clears its own flag. The host clears those of larger ones.
template <class Part>
__global__ void __launch_bounds__(block_threads) probe(const __grid_constant__ Transforms all) {
  const bool exists = all.transform() < all.count;
  if (exists && all.first_point() == 0 && (int64_t{1} << all.thread_bits) <= block_threads) {
    all.flags[all.transform()] = 0;
  }
  __syncthreads();
  const auto is_ordinary = [](Part part) {
    return fabs(sdk::widen(part)) >= least_ordinary<sdk::compute_t<Part>>;
  };
  if (exists && all.any_part<Part>(is_ordinary)) all.flags[all.transform()] = 1;
}

template <class Part>
__global__ void __launch_bounds__(block_threads)
    scale_tiny(const __grid_constant__ Transforms all) {
  if (all.transform() >= all.count || all.flags[all.transform()] != 0) return;
  all.any_part<Part>([&](Part& part) {
    part *= static_cast<Part>(all.scale);
    return false;
  });
}

class Probe : public Step {
 public:
  Probe(const sdk::Layout& layout, int rank)
      : function_(sdk::with_element_type<sdk::bf16, float, double>(
            sdk::real_dtype(layout.dtype),
            []<class Part>(Part) {
              return DeviceFunction<Transforms>(probe<Part>, block_threads);
            })),
        transforms_(layout, rank),
        grid_(transforms_.grid()) {}

  void run(const void* from, void* to, char* /*workspace*/, void* stream) const override {
    Transforms bound = transforms_;
    bound.data = const_cast<void*>(from);
    bound.flags = static_cast<char*>(to);
    if ((int64_t{1} << bound.thread_bits) > block_threads) {
      sdk::cuda::check(cudaMemsetAsync(to, 0, bound.count, static_cast<cudaStream_t>(stream)),
                       "clearing flags");
    }
    function_.launch(grid_, bound, static_cast<cudaStream_t>(stream));
  }

 private:
  DeviceFunction<Transforms> function_;
  Transforms transforms_;
  dim3 grid_;
};

class TinyScaling : public Step {
 public:
  TinyScaling(const sdk::Layout& layout, int rank, double scale)
      : function_(
            sdk::real_dtype(layout.dtype) == OPRACK_F64 ? scale_tiny<double> : scale_tiny<float>,
            block_threads),
        transforms_(layout, rank),
        grid_(transforms_.grid()) {
    transforms_.scale = scale;
  }

  void run(const void* from, void* to, char* /*workspace*/, void* stream) const override {
    Transforms bound = transforms_;
    bound.data = to;
    bound.flags = static_cast<char*>(const_cast<void*>(from));
    function_.launch(grid_, bound, static_cast<cudaStream_t>(stream));
  }

 private:
  DeviceFunction<Transforms> function_;
  Transforms transforms_;
  dim3 grid_;
};

// The spectra have the shape [batch, planes, rows, pitch].
struct SymmetryArguments {
  int64_t lines;  // batch * planes * rows
  int64_t planes, rows, pitch, length;
  double weight;
  void* spectra;
};

// At the DC and Nyquist bins of the last axis, each value must be the conjugate of its mirror image
// in the other axes. blockIdx.y chooses between those two bins.
template <class T>
__global__ void __launch_bounds__(block_threads) make_symmetric(const SymmetryArguments arguments) {
  const int64_t line = int64_t{blockIdx.x} * block_threads + threadIdx.x;
  const int64_t row = line % arguments.rows;
  const int64_t plane = line / arguments.rows % arguments.planes;
  const int64_t mirror = line + (row > 0 ? arguments.rows - 2 * row : 0) +
                         (plane > 0 ? arguments.planes - 2 * plane : 0) * arguments.rows;
  if (line >= arguments.lines || mirror < line) return;
  auto* column =
      static_cast<sdk::complex<T>*>(arguments.spectra) + blockIdx.y * (arguments.length / 2);
  const auto weight = static_cast<T>(arguments.weight);
  sdk::complex<T>& a = column[line * arguments.pitch];
  sdk::complex<T>& b = column[mirror * arguments.pitch];
  if (mirror == line) {
    a = {a.re * weight, 0};
  } else {
    a = {(a.re / 2 + b.re / 2) * weight, (a.im / 2 - b.im / 2) * weight};
    b = {a.re, -a.im};
  }
}

class Symmetry : public Step {
 public:
  Symmetry(const sdk::Layout& spectra, int rank, int64_t length, double weight)
      : function_(spectra.dtype == OPRACK_C128 ? make_symmetric<double> : make_symmetric<float>,
                  block_threads),
        arguments_{sdk::element_count(spectra, 1),
                   rank > 2 ? sdk::extent(spectra, -3) : 1,
                   rank > 1 ? sdk::extent(spectra, -2) : 1,
                   sdk::extent(spectra, -1),
                   length,
                   weight,
                   nullptr} {}

  void run(const void* /*from*/, void* to, char* /*workspace*/, void* stream) const override {
    SymmetryArguments bound = arguments_;
    bound.spectra = to;
    function_.launch(grid_of(sdk::ceil_div(bound.lines, block_threads), 2 - bound.length % 2),
                     bound, static_cast<cudaStream_t>(stream));
  }

 private:
  DeviceFunction<SymmetryArguments> function_;
  SymmetryArguments arguments_;
};

}  // namespace

std::unique_ptr<Step> plan_probe(const sdk::Layout& layout, int rank) {
  return std::make_unique<Probe>(layout, rank);
}

std::unique_ptr<Step> plan_tiny_scaling(const sdk::Layout& layout, int rank, double scale) {
  return std::make_unique<TinyScaling>(layout, rank, scale);
}

std::unique_ptr<Step> plan_symmetry(const sdk::Layout& spectra, int rank, int64_t length,
                                    double weight) {
  return std::make_unique<Symmetry>(spectra, rank, length, weight);
}

}  // namespace oprack::signal::cuda
