// Sweeps, which multiply a matrix by a triangle or solve with the triangle, in place. They are the
// core of trmm and trsm, and of the updates in the blocked factorisations.
#pragma once

#include "cpu/common/view.hpp"
#include "cpu/gemm/tiles.hpp"

namespace oprack::blas {

// The number of rows that are swept in registers.
inline constexpr int64_t strip_rows = 6;
// The size of the diagonal blocks of sweep_matrix(), which is also the depth of its products.
inline constexpr int64_t sweep_depth = 240;
// With fewer columns than this, too many lanes would be idle, so each column is swept as a vector.
template <class T>
inline constexpr int64_t least_sweep_width = std::max(2, lanes<T> / 2);

// Dense rows of a working matrix.
template <class T>
struct Rows {
  T* data;
  int64_t stride;
  int64_t width;

  Rows from(int64_t row) const { return {data + row * stride, stride, width}; }
};

// The most packed columns of this depth that fit half of the level 2 cache.
template <class T>
int64_t cached_width(const sdk::Host& host, int64_t depth) {
  const auto bytes = std::max<int64_t>(depth, sweep_depth / 2) * static_cast<int64_t>(sizeof(T));
  return round_up(cache_bytes(host, 2) / 2 / bytes, panel_width<T>);
}

// out (m rows) += sign a (m x k) b. Set `is_cached` if the operands are known to be in a near
// cache.
template <class T>
void add_block(real_t<T> sign, const View<T>& a, int64_t m, int64_t k, const Panels<T>& b,
               const Rows<T>& out, bool is_cached = false);

// Sweeps m rows, which should be few enough to stay in the cache. `packed` receives the factor that
// the triangle multiplies: the original rows for a product, and the solution for a solve.
template <class T>
void sweep_block(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                 const Panels<T>& packed);

// Sweeps any number of rows.
template <class T>
void sweep_matrix(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                  T* scratch, const Team& team);

// The number of scratch elements that sweep_matrix() needs. `has_dense_rows` describes the
// triangle.
template <class T>
int64_t sweep_scratch(int64_t m, int64_t width, bool has_dense_rows, const Team& team);

}  // namespace oprack::blas
