// A strided view of device memory, and functions that derive other views. None copies any data.
#pragma once

#include "oprack/sdk/layout.hpp"

namespace oprack::sdk::ascend {

// `address` is the device address of element (0, 0, ...). The host never dereferences it.
struct Array : Layout {
  uintptr_t address = 0;

  int64_t count() const { return element_count(*this); }
  void advance(int64_t elements) { address += static_cast<uintptr_t>(elements * size_of(dtype)); }
};

inline Array array_at(const void* pointer, const Layout& layout) {
  return {layout, reinterpret_cast<uintptr_t>(pointer)};
}

// `reshaped` and `flat` require a packed array.
inline Array reshaped(const Array& x, std::span<const int64_t> shape) {
  return {packed_layout(x.dtype, shape), x.address};
}
inline Array reshaped(const Array& x, std::initializer_list<int64_t> shape) {
  return reshaped(x, std::span(shape.begin(), shape.size()));
}
inline Array flat(const Array& x) { return reshaped(x, {x.count()}); }

// Reinterprets each element as pieces of a dtype that is no wider, and views piece `index` of each.
// The NPU is little-endian.
inline Array piece(Array x, oprack_dtype dtype, int index = 0) {
  const int64_t pieces = size_of(x.dtype) / size_of(dtype);
  for (int axis = 0; axis < x.rank; ++axis) x.strides[axis] *= pieces;
  x.dtype = dtype;
  x.advance(index);
  return x;
}

inline Array real_part(const Array& z) { return piece(z, real_dtype(z.dtype)); }
inline Array imaginary_part(const Array& z) { return piece(z, real_dtype(z.dtype), 1); }

// Views complex numbers as reals with a new last axis of length 2. The rank must leave room for it.
inline Array pairs(const Array& z) {
  Array x = real_part(z);
  x.shape[x.rank] = 2;
  x.strides[x.rank++] = 1;
  return x;
}

// These view the same bits as integers, which some of CANN's operators accept where they refuse the
// original dtype.
inline Array as_signed(const Array& x) {
  return piece(x, OPRACK_DTYPE(OPRACK_CODE_INT, x.dtype.bits));
}
inline Array as_unsigned(const Array& x) {
  return piece(x, OPRACK_DTYPE(OPRACK_CODE_UINT, x.dtype.bits));
}

// Most operators take no unsigned dtype except u8. Wrapping arithmetic gives the same bits on the
// signed dtype of the same width.
inline bool is_wide_unsigned(const Array& x) {
  return x.dtype.code == OPRACK_CODE_UINT && x.dtype.bits > 8;
}
inline Array without_wide_unsigned(const Array& x) {
  return is_wide_unsigned(x) ? as_signed(x) : x;
}

inline Array transposed(Array x) {
  std::swap(x.shape[x.rank - 1], x.shape[x.rank - 2]);
  std::swap(x.strides[x.rank - 1], x.strides[x.rank - 2]);
  return x;
}

// Views at most `length` positions of an axis, from `start`. A negative axis counts from the end.
inline Array slice(Array x, int axis, int64_t start, int64_t length) {
  if (axis < 0) axis += x.rank;
  x.advance(start * x.strides[axis]);
  x.shape[axis] = std::min(length, x.shape[axis] - start);
  return x;
}

// Inserts an axis with stride 0. An `axis` of -1 appends it.
inline Array with_axis(Array x, int axis, int64_t length = 1) {
  if (axis < 0) axis += x.rank + 1;
  for (int later = x.rank++; later > axis; --later) {
    x.shape[later] = x.shape[later - 1];
    x.strides[later] = x.strides[later - 1];
  }
  x.shape[axis] = length;
  x.strides[axis] = 0;
  return x;
}

// Moves the last `count` axes to the front.
inline Array leading(Array x, int count) {
  std::rotate(x.shape, x.shape + x.rank - count, x.shape + x.rank);
  std::rotate(x.strides, x.strides + x.rank - count, x.strides + x.rank);
  return x;
}

// Broadcasts the first element of `x` to the shape of `like`.
inline Array repeated(const Array& x, const Array& like) {
  Array view = reshaped(x, shape_of(like));
  std::fill_n(view.strides, view.rank, 0);
  return view;
}

inline bool is_repeated(const Array& x) {
  return std::count(x.strides, x.strides + x.rank, 0) == x.rank;
}

inline Array reversed(Array x, int axis) {
  x.advance((x.shape[axis] - 1) * x.strides[axis]);
  x.strides[axis] = -x.strides[axis];
  return x;
}

}  // namespace oprack::sdk::ascend
