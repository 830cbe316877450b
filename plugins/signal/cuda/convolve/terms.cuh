// The arithmetic of a convolution's terms, for real and complex types alike.
#pragma once

#include "oprack/sdk/element.hpp"

namespace oprack::signal::cuda {

template <class T>
__device__ void add(T& sum, T term) {
  if constexpr (sdk::is_complex<T>) {
    sum = {sum.re + term.re, sum.im + term.im};
  } else {
    sum += term;
  }
}

template <class T>
__device__ void add_product(T& sum, T a, T b) {
  if constexpr (sdk::is_complex<T>) {
    sum.re = fma(a.re, b.re, fma(-a.im, b.im, sum.re));
    sum.im = fma(a.re, b.im, fma(a.im, b.re, sum.im));
  } else {
    sum = fma(a, b, sum);
  }
}

}  // namespace oprack::signal::cuda
