// The gemm kernel for a matrix times a few vectors, when both are dense along the inner axis. Each
// element of the output is then a dot product.
#include "cpu/gemm/call.hpp"

namespace oprack::blas {
namespace {

constexpr int64_t most_vectors = 3;
constexpr int64_t least_depth = 32;

template <class T>
class DotProducts {
 public:
  explicit DotProducts(const sdk::Request& request) : problem_(request), schedule_(request.host()) {
    auto& p = problem_;
    if (p.m > p.n) p.transpose();
    if (p.m > most_vectors || p.k < least_depth || !has_vector_rows<T>(p.a) ||
        !has_vector_rows<T>(p.b.transposed()) || p.c.dtype != p.a.dtype) {
      sdk::unsupported("it needs m or n of at most ", most_vectors, ", k of at least ", least_depth,
                       ", stride 1 along k, and one dtype with parts of 32 or 64 bits");
    }
    chunks_ = ceil_div(p.n, chunk);
    const auto products = static_cast<double>(p.m * std::min(p.n, chunk) * p.k);
    schedule_ =
        Schedule(request.host(), p.batch.count() * chunks_, 4 * cost_of_products<T>(products), 0);
  }

  uint64_t workspace_bytes() const { return 0; }

  void launch(const sdk::Launch& launch) const {
    schedule_.run(launch, [&](int64_t item, char* /*scratch*/) {
      const GemmCall<T> call = problem_.template call<T>(launch, item / chunks_);
      const int64_t first = item % chunks_ * chunk;
      for (int64_t j = first; j < std::min(first + chunk, problem_.n); j += group) {
        for (int64_t i = 0; i < problem_.m; ++i) compute_group(call, i, j);
      }
    });
  }

 private:
  static constexpr int group = 4;       // columns that share each load of a
  static constexpr int64_t chunk = 32;  // columns in one item of work

  // A real scalar scales each part on its own, so that an infinite part does not make the other
  // NaN.
  static T scaled(T scalar, T x) {
    if constexpr (is_complex<T>) {
      if (scalar.im == 0) return {scalar.re * x.re, scalar.re * x.im};
    }
    return times(scalar, x);
  }

  void compute_group(const GemmCall<T>& call, int64_t i, int64_t j) const {
    const int64_t count = std::min<int64_t>(group, problem_.n - j);
    const T* row = call.a.template as<T>() + i * call.a.row_stride;
    const T* columns[group];
    for (int64_t g = 0; g < group; ++g) {
      columns[g] = call.b.template as<T>() + (j + std::min(g, count - 1)) * call.b.column_stride;
    }
    ProductSum<T> dots[group];
    const auto accumulate = [&](int64_t p, int64_t length) __attribute__((always_inline)) {
      const Vec<T> x = load_up_to(row + p, length);
      OPRACK_UNROLL
      for (int g = 0; g < group; ++g) dots[g].add(load_up_to(columns[g] + p, length), x);
    };
    int64_t p = 0;
    for (; p + lanes<T> <= call.k; p += lanes<T>) accumulate(p, lanes<T>);
    if (p < call.k) accumulate(p, call.k - p);

    // conj(a) b is the conjugate of a conj(b).
    const bool conjugates = problem_.a.conjugate;
    T sums[group];
    OPRACK_UNROLL
    for (int g = 0; g < group; ++g) {
      sums[g] = conjugated(dots[g].total(problem_.b.conjugate != conjugates), conjugates);
    }
    for (int64_t g = 0; g < count; ++g) {
      T result = scaled(call.alpha, sums[g]);
      if (!is_zero(call.beta)) {
        result = plus(result, scaled(call.beta, *call.c.from(i, j + g).template as<T>()));
      }
      *call.out.from(i, j + g).template as<T>() = result;
    }
  }

  OrientedGemm problem_;
  int64_t chunks_ = 1;  // chunks in one matrix
  Schedule schedule_;
};

}  // namespace

OPRACK_KERNEL(ForComputeType<DotProducts>, .op = "blas.gemm", .name = "dot", .priority = 2,
              .in_place = "c");

}  // namespace oprack::blas
