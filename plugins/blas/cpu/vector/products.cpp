// A matrix times a vector is computed by dot products if the rows are dense, and by axpy steps if
// the columns are. A triangle is halved recursively, so that most of its work is such a product.
#include "cpu/vector/products.hpp"

namespace oprack::blas {
namespace {

// This many rows or columns share each load of the vector, and stream from memory together.
template <class T>
constexpr int lines_at_once = is_complex<T> ? 4 : 8;

template <int count, class T>
OPRACK_INLINE void add_rows(const View<T>& a, int64_t n, const T* x, T* sums, real_t<T> sign) {
  ProductSum<T> dots[count];
  const auto step = [&](int64_t j, int64_t left) __attribute__((always_inline)) {
    const Vec<T> factor = load_up_to(x + j, left);
    OPRACK_UNROLL
    for (int i = 0; i < count; ++i) {
      dots[i].add(load_up_to(a.data + i * a.row_stride + j, left), factor);
    }
  };
  int64_t j = 0;
  for (; j + lanes<T> <= n; j += lanes<T>) step(j, lanes<T>);
  if (j < n) step(j, n - j);
  OPRACK_UNROLL
  for (int i = 0; i < count; ++i) sums[i] = plus(sums[i], dots[i].total(a.conjugate), sign);
}

template <int count, class T>
OPRACK_INLINE void add_columns(const View<T>& a, int64_t m, const T* x, T* sums, real_t<T> sign) {
  Coefficient<T> factors[count];
  OPRACK_UNROLL
  for (int j = 0; j < count; ++j) factors[j] = Coefficient<T>(plus(T{}, x[j], sign), a.conjugate);
  const T* const columns = a.data;
  const int64_t stride = a.column_stride;
  const auto step = [&](int64_t i, int64_t left) __attribute__((always_inline)) {
    Vec<T> sum = factors[0].times(load_up_to(columns + i, left));
    OPRACK_UNROLL
    for (int j = 1; j < count; ++j) {
      sum = factors[j].times_plus(load_up_to(columns + j * stride + i, left), sum);
    }
    store_up_to(sums + i, load_up_to(sums + i, left) + sum, left);
  };
  int64_t i = 0;
  for (; i + lanes<T> <= m; i += lanes<T>) step(i, lanes<T>);
  if (i < m) step(i, m - i);
}

// For a matrix with no dense axis.
template <class T>
[[gnu::noinline]] void add_gathered(const View<T>& a, int64_t m, int64_t n, const T* x, T* sums,
                                    real_t<T> sign) {
  constexpr int64_t height = 16, width = 256 / sizeof(T);
  alignas(line_bytes) T buffer[height * width];
  for (int64_t i = 0; i < m; i += height) {
    for (int64_t j = 0; j < n; j += width) {
      const int64_t rows = std::min(height, m - i), columns = std::min(width, n - j);
      gather<T>(a.from(i, j).untyped(), rows, columns, {buffer, width});
      accumulate_product<T>({buffer, width, 1, a.conjugate}, rows, columns, x + j, sums + i, sign);
    }
  }
}

template <class T>
void sweep_elements(Sweep sweep, const TriangleView<T>& triangle, int64_t m, T* x) {
  const bool solves = sweep == Sweep::solve;
  const auto element = [&a = triangle.a](int64_t i, int64_t j) {
    return conjugated(a(i, j), a.conjugate);
  };
  // A product runs in the opposite order to a solve, so that each element is read before it
  // changes.
  for (int64_t step = 0; step < m; ++step) {
    const int64_t j = triangle.is_lower == solves ? step : m - 1 - step;
    if (solves && !triangle.is_unit) x[j] = Denominator<T>(element(j, j)).divide(x[j]);
    const T factor = plus(T{}, x[j], solves ? -1 : 1);
    const Span rows = triangle.dependants({j, j + 1}, m);
    for (int64_t i = rows.begin; i < rows.end; ++i) x[i] = plus(x[i], times(element(i, j), factor));
    if (!solves && !triangle.is_unit) x[j] = times(element(j, j), factor);
  }
}

}  // namespace

template <class T>
void accumulate_product(const View<T>& a, int64_t m, int64_t n, const T* x, T* sums,
                        real_t<T> sign) {
  constexpr int many = lines_at_once<T>;
  int64_t done = 0;
  if (a.row_stride == 1 && (a.column_stride != 1 || m > n)) {
    for (; done + many <= n; done += many)
      add_columns<many>(a.from(0, done), m, x + done, sums, sign);
    for (; done < n; ++done) add_columns<1>(a.from(0, done), m, x + done, sums, sign);
  } else if (a.column_stride == 1) {
    for (; done + many <= m; done += many) add_rows<many>(a.from(done, 0), n, x, sums + done, sign);
    for (; done < m; ++done) add_rows<1>(a.from(done, 0), n, x, sums + done, sign);
  } else {
    add_gathered(a, m, n, x, sums, sign);
  }
}

template <class T>
void sweep_vector(Sweep sweep, const TriangleView<T>& triangle, int64_t m, T* x) {
  constexpr int64_t smallest = 8;
  if (m <= smallest) return sweep_elements(sweep, triangle, m, x);
  const int64_t middle = round_up(m / 2, smallest);
  const Span source = triangle.is_lower ? Span{0, middle} : Span{middle, m};
  const Span target = triangle.dependants(source, m);
  const auto sweep_half = [&](Span half) {
    sweep_vector(sweep, triangle.from(half.begin), half.size(), x + half.begin);
  };
  const bool solves = sweep == Sweep::solve;
  sweep_half(solves ? source : target);
  accumulate_product<T>(triangle.a.from(target.begin, source.begin), target.size(), source.size(),
                        x + source.begin, x + target.begin, solves ? -1 : 1);
  sweep_half(solves ? target : source);
}

#define OPRACK_INSTANTIATE(T)                                                                  \
  template void accumulate_product(const View<T>&, int64_t, int64_t, const T*, T*, real_t<T>); \
  template void sweep_vector(Sweep, const TriangleView<T>&, int64_t, T*)
OPRACK_FOR_COMPUTE_TYPES(OPRACK_INSTANTIATE);
#undef OPRACK_INSTANTIATE

}  // namespace oprack::blas
