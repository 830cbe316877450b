// A matrix or a triangle times one packed vector, on the calling thread.
#pragma once

#include "cpu/common/view.hpp"

namespace oprack::blas {

// sums (m) += sign a (m x n) x (n), where the sign is 1 or -1.
template <class T>
void accumulate_product(const View<T>& a, int64_t m, int64_t n, const T* x, T* sums,
                        real_t<T> sign = 1);

// Multiplies x by a triangle of order m, or solves for it.
template <class T>
void sweep_vector(Sweep sweep, const TriangleView<T>& triangle, int64_t m, T* x);

}  // namespace oprack::blas
