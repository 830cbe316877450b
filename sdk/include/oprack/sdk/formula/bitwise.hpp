// Sub-kernels that only move bits. Their operands may differ in dtype, and dtypes of one size share
// their code. The function takes and gives plain numbers, so the compiler does the vectorising.
#pragma once

#include "oprack/sdk/formula/function.hpp"

#ifndef OPRACK_DEVICE_SOURCE
#include "oprack/sdk/formula/subkernel.hpp"
#endif

namespace oprack::sdk {

struct Bits128 {
  u64 low;
  u64 high;
};

// The type in which the function receives an element of `size` bytes.
template <int size>
using bits_t = conditional_t<size == 16, Bits128, unsigned_t<char[size]>>;

namespace detail {

#ifdef OPRACK_DEVICE_SOURCE

template <class Function, class Out, class... In, int... input>
OPRACK_INLINE void run_on_bits(const void* const* inputs, void* output, Indices<input...>) {
  *static_cast<Out*>(output) = Function::call(*static_cast<const In*>(inputs[input])...);
}

template <class Function, int output_size, int... size>
OPRACK_INLINE void apply_to_bits(const void* const* inputs, void* output, const void*) {
  run_on_bits<Function, bits_t<output_size>, bits_t<size>...>(
      inputs, output, typename CountTo<sizeof...(size)>::type());
}

#else

// A complex element is aligned only as its parts are.
template <class Bits>
OPRACK_INLINE Bits bits_at(const void* elements, int64_t index) {
  Bits bits;
  __builtin_memcpy(&bits, static_cast<const char*>(elements) + index * sizeof bits, sizeof bits);
  return bits;
}

// Works through a small buffer, so that the compiler can vectorise although the output may alias an
// input.
template <class Function, class Out, class... In, int... input>
OPRACK_INLINE void run_on_bits(const void* const* inputs, void* output, int64_t count,
                               Indices<input...> /*places*/) {
  constexpr int length = sizeof(Out) == 16 ? 1 : OPRACK_TILE_MULTIPLE;
  const void* const from[] = {inputs[input]...};
  for (int64_t first = 0; first < count; first += length) {
    Out piece[length];
    for (int i = 0; i < length; ++i) {
      piece[i] = Function::call(bits_at<In>(from[input], first + i)...);
    }
    __builtin_memcpy(static_cast<char*>(output) + first * sizeof(Out), piece, sizeof piece);
  }
}

template <class Function, int output_size, int... size>
void apply_to_bits(const void* const* inputs, void* output, const oprack_scalar* /*scalars*/,
                   int64_t count) {
  run_on_bits<Function, bits_t<output_size>, bits_t<size>...>(
      inputs, output, count, typename CountTo<sizeof...(size)>::type());
}

template <class... In>
inline constexpr oprack_dtype dtype_list[] = {dtype_of<In>...};

#if defined(OPRACK_ROLE_SOURCE)
template <class Function, int... size>
inline constexpr DeviceName bitwise_name = DeviceName::of("apply_to_bits", type_name<Function>(),
                                                          size...);
#endif

#endif

}  // namespace detail

#ifndef OPRACK_DEVICE_SOURCE

// The sub-kernel that applies `Function`, from OPRACK_FUNCTION, to the bits of elements of the
// types `In`.
template <class Function, class Out, class... In>
inline constexpr oprack_subkernel bitwise_subkernel_of = [] {
  using namespace detail;
  oprack_subkernel subkernel = signature<Out, Out, sizeof...(In), 0>();
  subkernel.input_dtypes = dtype_list<In...>;
#if defined(OPRACK_ROLE_SOURCE)
  subkernel.source = device_source;
  subkernel.function = bitwise_name<Function, sizeof(Out), sizeof(In)...>.text;
#elif !defined(OPRACK_ROLE_SCHEMAS)
  subkernel.tile = apply_to_bits<Function, sizeof(Out), sizeof(In)...>;
#endif
  return subkernel;
}();

#endif

}  // namespace oprack::sdk
