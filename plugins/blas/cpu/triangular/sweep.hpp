// A triangle times a matrix, or the solution for one: the core of trmm, trsm, solve and cholesky.
#pragma once

#include "cpu/common/team.hpp"
#include "cpu/gemm/tiles.hpp"

namespace oprack::blas {

// Rows that are swept in registers.
inline constexpr int64_t strip_rows = 6;
// The order of the diagonal blocks of sweep_matrix(), and the depth of its products.
inline constexpr int64_t sweep_depth = 240;
// Fewer vectors than this are swept one at a time, which leaves no lane idle.
template <class T>
inline constexpr int64_t least_sweep_width = std::max(2, lanes<T> / 2);

// Rows of a matrix that is being worked on.
template <class T>
struct Rows {
  T* data;
  int64_t stride;
  int64_t width;

  Rows from(int64_t row) const { return {data + row * stride, stride, width}; }
};

// The most columns of this depth that stay in the level 2 cache.
template <class T>
int64_t cached_width(const sdk::Host& host, int64_t depth) {
  const auto bytes = std::max<int64_t>(depth, sweep_depth / 2) * static_cast<int64_t>(sizeof(T));
  return round_up(cache_bytes(host, 2) / 2 / bytes, panel_width<T>);
}

// out (m rows) += sign a (m x k) b.
template <class T>
void add_block(real_t<T> sign, const View<T>& a, int64_t m, int64_t k, const Panels<T>& b,
               const Rows<T>& out);

// Sweeps m rows, few enough to stay in the cache. `packed` receives what the triangle multiplies:
// the rows as they were, or the solution.
template <class T>
void sweep_block(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                 const Panels<T>& packed);

// Sweeps any number of rows.
template <class T>
void sweep_matrix(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                  T* scratch, const Team& team);

// The elements of scratch memory that it needs, for a triangle with or without dense rows.
template <class T>
int64_t sweep_scratch(int64_t m, int64_t width, bool has_dense_rows, const Team& team);

}  // namespace oprack::blas
