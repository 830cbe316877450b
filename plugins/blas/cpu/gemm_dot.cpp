// The gemm kernel for a matrix times a few vectors, when both lie along the inner axis.
#include "cpu/gemm_call.hpp"

namespace oprack::blas {
namespace {

constexpr int64_t most_vectors = 3;
constexpr int64_t least_depth = 32;

template <class T>
class DotProducts {
 public:
  explicit DotProducts(const sdk::Request& request) : problem_(request), schedule_(request.host()) {
    auto& p = problem_;
    if (p.m > p.n) p.turn();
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
  using V = Vec<T>;
  static constexpr int group = 4;       // columns that share each load of a
  static constexpr int64_t chunk = 32;  // columns in one item of work

  // `straight` sums the products of like parts, and `crossed` those of unlike parts.
  T total(V straight, [[maybe_unused]] V crossed) const {
    const auto add = [](V x, V y) { return x + y; };
    straight = reduce<parts<T>>(straight, add);
    if constexpr (is_complex<T>) {
      crossed = reduce<2>(crossed, add);
      const real_t<T> a_sign = problem_.a.conjugate ? -1 : 1,
                      b_sign = problem_.b.conjugate ? -1 : 1;
      return {straight[0] - a_sign * b_sign * straight[1],
              a_sign * crossed[0] + b_sign * crossed[1]};
    } else {
      return straight[0];
    }
  }

  // A real scalar leaves the other part of an infinite number alone.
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
    V straight[group] = {}, crossed[group] = {};
    const auto accumulate = [&](int64_t p, int64_t length) __attribute__((always_inline)) {
      const V x = load_up_to(row + p, length);
      OPRACK_UNROLL
      for (int g = 0; g < group; ++g) {
        const V y = load_up_to(columns[g] + p, length);
        straight[g] = add_product(x, y, straight[g]);
        if constexpr (is_complex<T>) crossed[g] = add_product(swap_parts(x), y, crossed[g]);
      }
    };
    int64_t p = 0;
    for (; p + lanes<T> <= call.k; p += lanes<T>) accumulate(p, lanes<T>);
    if (p < call.k) accumulate(p, call.k - p);

    T sums[group];
    OPRACK_UNROLL
    for (int g = 0; g < group; ++g) sums[g] = total(straight[g], crossed[g]);
    for (int64_t g = 0; g < count; ++g) {
      T result = scaled(call.alpha, sums[g]);
      if (!is_zero(call.beta)) {
        const T addend = scaled(call.beta, *call.c.from(i, j + g).template as<T>());
        for (int part = 0; part < parts<T>; ++part) reals(&result)[part] += reals(&addend)[part];
      }
      *call.out.from(i, j + g).template as<T>() = result;
    }
  }

  OrientedGemm problem_;
  int64_t chunks_ = 1;  // in one matrix
  Schedule schedule_;
};

}  // namespace

OPRACK_KERNEL(ForComputeType<DotProducts>, .op = "blas.gemm", .name = "dot", .priority = 2,
              .in_place_inputs = 1 << gemm_c);

}  // namespace oprack::blas
