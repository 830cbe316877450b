// The single-threaded cores of gemv, trmv and trsv, for a dense vector.
#pragma once

#include "cpu/common/view.hpp"

namespace oprack::blas {

// sums (m) += sign a (m x n) x (n), where the sign is 1 or -1.
template <class T>
void accumulate_product(const View<T>& a, int64_t m, int64_t n, const T* x, T* sums,
                        real_t<T> sign = 1);

// Multiplies x in place by an m x m triangle, or solves with the triangle.
template <class T>
void sweep_vector(Sweep sweep, const TriangleView<T>& triangle, int64_t m, T* x);

}  // namespace oprack::blas
