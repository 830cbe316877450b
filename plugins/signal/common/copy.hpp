// The parts of a copy that the CPU and CUDA share: the loop order, and the operation on one
// element.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal {

struct CopyAxis {
  int64_t extent = 1;
  int64_t given = 1;  // the extent of the source
  int64_t start = 0;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
  int64_t flag_stride = 0;

  bool is_plain() const { return start == 0 && given >= extent; }

  // Returns the index in the source, or a negative number if `index` lies in the padding.
  OPRACK_HOST_DEVICE int64_t source_index(int64_t index, bool wraps) const {
    const int64_t shifted = index + start;
    return shifted < given ? shifted : wraps ? shifted - given : -1;
  }
};

// A copy as a batch of matrices. The columns are the axis with the smallest stride in the target.
// If another axis has a smaller stride in the source, that axis is the rows, and `transposes` is
// set.
struct CopyLoops {
  // `flag_strides` index a third array, which CUDA uses to give each transform its own scale.
  explicit CopyLoops(const Copy& copy, const sdk::Loop::PerAxis& flag_strides = {});

  struct Origin {
    int64_t from = 0;
    int64_t to = 0;
    int64_t flag = 0;
    bool is_padding = false;
  };

  OPRACK_HOST_DEVICE Origin origin(int64_t matrix) const {
    Origin found;
    for (int i = outer_rank - 1; i >= 0; --i) {
      const CopyAxis& axis = outer[i];
      const int64_t rest = i > 0 ? matrix / axis.extent : 0;
      const int64_t index = matrix - rest * axis.extent;
      const int64_t source = axis.source_index(index, wraps);
      found.from += source * axis.from_stride;
      found.to += index * axis.to_stride;
      found.flag += index * axis.flag_stride;
      found.is_padding |= source < 0;
      matrix = rest;
    }
    return found;
  }

  CopyAxis rows;
  CopyAxis columns;
  int64_t matrices = 1;
  bool wraps;
  bool transposes = false;
  int outer_rank = 0;
  CopyAxis outer[OPRACK_MAX_RANK - 2];
};

// An element that is copied bit for bit.
template <int size>
struct Bits {
  unsigned char bytes[size];
};

// An element that multiplies its target.
template <class T>
struct Factor {
  sdk::complex<T> value;
};

template <int size>
OPRACK_HOST_DEVICE inline void deliver(Bits<size> x, Bits<size>& to, double /*scale*/) {
  to = x;
}

template <class T>
OPRACK_HOST_DEVICE inline void deliver(Factor<T> x, sdk::complex<T>& to, double scale) {
  const T re = x.value.re * static_cast<T>(scale);
  const T im = x.value.im * static_cast<T>(scale);
  to = {to.re * re - to.im * im, to.re * im + to.im * re};
}

template <class From, class To>
OPRACK_HOST_DEVICE inline void deliver(From x, To& to, double scale) {
  using Wide = sdk::compute_t<To>;
  const auto factor = static_cast<sdk::real_t<Wide>>(scale);
  const auto wide = sdk::element_cast<Wide>(x);
  if constexpr (sdk::is_complex<To>) {
    to = sdk::narrow<To>({wide.re * factor, wide.im * factor});
  } else {
    to = sdk::narrow<To>(wide * factor);
  }
}

// Calls `body(From{}, To{})` with the element types that select the right overload of `deliver`.
template <class Body>
auto with_element_types(oprack_dtype from, oprack_dtype to, bool scales, bool multiplies,
                        Body body) {
  using namespace sdk;
  if (multiplies)
    return to == OPRACK_C64 ? body(Factor<f32>{}, c64{}) : body(Factor<f64>{}, c128{});
  if (from == to && !scales) {
    if (size_of(to) == 1) return body(Bits<1>{}, Bits<1>{});
    if (size_of(to) == 2) return body(Bits<2>{}, Bits<2>{});
    if (size_of(to) == 4) return body(Bits<4>{}, Bits<4>{});
    return size_of(to) == 8 ? body(Bits<8>{}, Bits<8>{}) : body(Bits<16>{}, Bits<16>{});
  }
  if (to == OPRACK_F16) return body(f32{}, f16{});
  if (to == OPRACK_BF16) return body(f32{}, bf16{});
  if (to == OPRACK_C32) return body(c64{}, c32{});
  if (to == OPRACK_F64) return body(f64{}, f64{});
  if (to == OPRACK_C128) {
    return with_element_type<f64, c128>(from, [&](auto x) { return body(x, c128{}); });
  }
  if (to == OPRACK_F32) {
    return with_element_type<f16, bf16, f32>(from, [&](auto x) { return body(x, f32{}); });
  }
  return with_element_type<f16, bf16, f32, c32, c64>(from, [&](auto x) { return body(x, c64{}); });
}

}  // namespace oprack::signal
