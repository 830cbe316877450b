// Arithmetic on the four compute types, and their loads and stores as any stored dtype.
#pragma once

#include "cuda/common/device_function.hpp"
#include "cuda/common/matrices.hpp"

#define OPRACK_DEVICE __device__ __forceinline__

namespace oprack::blas::cuda {

using sdk::bf16, sdk::c128, sdk::c32, sdk::c64, sdk::complex, sdk::f16, sdk::f32, sdk::f64;

// Calls `body(T{})` with the type in which a dtype computes.
template <class Body>
auto with_compute_type(oprack_dtype dtype, Body&& body) {
  return sdk::with_element_type<f32, f64, c64, c128>(sdk::compute_dtype(dtype), body);
}

// A group of elements that one vector instruction loads or stores.
template <class T, int count = 16 / sizeof(T)>
struct alignas(count * sizeof(T)) Pack {
  static constexpr int size = count;
  T at[count];
};

// One element, aligned to its size. complex<T> alone is aligned only to the size of a part.
template <class T>
using Aligned = Pack<T, 1>;

template <class T>
OPRACK_DEVICE T from_parts(f64 re, [[maybe_unused]] f64 im = 0) {
  if constexpr (sdk::is_complex<T>) {
    return {static_cast<sdk::real_t<T>>(re), static_cast<sdk::real_t<T>>(im)};
  } else {
    return static_cast<T>(re);
  }
}

template <class R>
OPRACK_DEVICE R multiply_add(R x, R y, R z) {
  return fma(x, y, z);
}
template <class R>
OPRACK_DEVICE complex<R> multiply_add(complex<R> x, complex<R> y, complex<R> z) {
  return {fma(-x.im, y.im, fma(x.re, y.re, z.re)), fma(x.im, y.re, fma(x.re, y.im, z.im))};
}

template <class R>
OPRACK_DEVICE R multiply(R x, R y) {
  return x * y;
}
template <class R>
OPRACK_DEVICE complex<R> multiply(complex<R> x, complex<R> y) {
  return {fma(-x.im, y.im, x.re * y.re), fma(x.im, y.re, x.re * y.im)};
}

template <class R>
OPRACK_DEVICE R add(R x, R y) {
  return x + y;
}
template <class R>
OPRACK_DEVICE complex<R> add(complex<R> x, complex<R> y) {
  return {x.re + y.re, x.im + y.im};
}

template <class R>
OPRACK_DEVICE R negate(R x) {
  return -x;
}
template <class R>
OPRACK_DEVICE complex<R> negate(complex<R> x) {
  return {-x.re, -x.im};
}

// z - x y
template <class T>
OPRACK_DEVICE T multiply_subtract(T x, T y, T z) {
  return multiply_add(negate(x), y, z);
}

template <class R>
OPRACK_DEVICE R real_part(R x) {
  return x;
}
template <class R>
OPRACK_DEVICE R real_part(complex<R> x) {
  return x.re;
}

// |re| + |im|
template <class R>
OPRACK_DEVICE R magnitude(R x) {
  return fabs(x);
}
template <class R>
OPRACK_DEVICE R magnitude(complex<R> x) {
  return fabs(x.re) + fabs(x.im);
}

template <class T>
OPRACK_DEVICE T times_real(T x, sdk::real_t<T> factor) {
  if constexpr (sdk::is_complex<T>) {
    return {factor * x.re, factor * x.im};
  } else {
    return factor * x;
  }
}

// A real factor scales each part alone, so that an infinite part does not make the other NaN.
template <class T>
OPRACK_DEVICE T scale(T factor, T x) {
  if constexpr (sdk::is_complex<T>) {
    if (factor.im == 0) return times_real(x, factor.re);
  }
  return multiply(factor, x);
}
template <class T>
OPRACK_DEVICE T scale(const oprack_scalar& factor, T x) {
  return scale(from_parts<T>(factor.real, factor.imag), x);
}

template <class T>
OPRACK_DEVICE T select(bool condition, T x, T y) {
  return condition ? x : y;
}

// Shuffles `x` from another lane. The warp is cut into groups of `lanes`, and `lane` is taken
// modulo that size.
template <class T>
OPRACK_DEVICE T from_lane(T x, int lane, int lanes = warp_size) {
  if constexpr (sdk::is_complex<T>) {
    return {from_lane(x.re, lane, lanes), from_lane(x.im, lane, lanes)};
  } else {
    return __shfl_sync(all_lanes, x, lane, lanes);
  }
}

template <class T>
OPRACK_DEVICE T conjugate_if([[maybe_unused]] bool wanted, T x) {
  if constexpr (sdk::is_complex<T>) x.im = wanted ? -x.im : x.im;
  return x;
}

OPRACK_DEVICE int64_t offset_in_matrix(const Matrices& operand, int64_t row, int64_t column) {
  return row * operand.row_stride + column * operand.column_stride;
}

// The address of an element of an operand whose stored type is T.
template <class T>
OPRACK_DEVICE Aligned<T>* address_of(const Matrices& operand, int64_t matrix, int64_t row,
                                     int64_t column) {
  return static_cast<Aligned<T>*>(operand.data) + operand.batch_offset(matrix) +
         offset_in_matrix(operand, row, column);
}

// Calls `body` with a typed pointer to the operand's data. The stored type is T, or a half type
// that computes in T. Branching once around a group of loads lets them all be in flight together.
template <class T, class Body>
OPRACK_DEVICE void with_same_kind(const Matrices& operand, Body body) {
  const auto is = [&](int code, int bits) {
    return operand.dtype.code == code && operand.dtype.bits == bits;
  };
  if constexpr (sdk::is_same<T, f32>) {
    if (is(OPRACK_CODE_FLOAT, 16)) return body(static_cast<Aligned<f16>*>(operand.data));
    if (is(OPRACK_CODE_BFLOAT, 16)) return body(static_cast<Aligned<bf16>*>(operand.data));
  } else if constexpr (sdk::is_same<T, c64>) {
    if (is(OPRACK_CODE_COMPLEX, 32)) return body(static_cast<Aligned<c32>*>(operand.data));
  }
  body(static_cast<Aligned<T>*>(operand.data));
}

// Like `with_same_kind`, but the operand may also be real when T is complex.
template <class T, class Body>
OPRACK_DEVICE void with_any_kind(const Matrices& operand, Body body) {
  if constexpr (sdk::is_complex<T>) {
    if (operand.dtype.code != OPRACK_CODE_COMPLEX) {
      return with_same_kind<sdk::real_t<T>>(operand, body);
    }
  }
  with_same_kind<T>(operand, body);
}

template <class T, class Stored>
OPRACK_DEVICE T load(const Aligned<Stored>* address) {
  const Aligned<Stored> stored = *address;
  return sdk::element_cast<T>(stored.at[0]);
}

template <class Stored>
OPRACK_DEVICE void store(Aligned<Stored>* address, sdk::compute_t<Stored> value) {
  *address = Aligned<Stored>{{sdk::narrow<Stored>(value)}};
}

}  // namespace oprack::blas::cuda
