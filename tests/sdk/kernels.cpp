// This file must use no inline function of the standard library. The linker could pick this file's
// copy, built for a newer instruction set, for code that runs before the processor is checked.
#include "sdk/kernels.hpp"

#include <cstring>

#include "oprack/sdk/math.hpp"
#include "oprack/sdk/vec/convert.hpp"

namespace oprack::test {
namespace {

template <class T>
using Function = vec<T> (*)(const vec<T>&, const vec<T>&);
template <class T>
using Test = mask_of<T> (*)(const vec<T>&, const vec<T>&);

#define OFFER(label, formula)        \
  if (std::strcmp(name, label) == 0) \
  return [](const vec<T>& x, [[maybe_unused]] const vec<T>& y) -> Result { return formula; }
#define OFFER_UNARY(function) OFFER(#function, function(x))
#define OFFER_BINARY(function) OFFER(#function, function(x, y))

template <class T, class Result = vec<T>>
Function<T> find_inexact(const char* name) {
  OFFER_UNARY(rcp);
  if constexpr (is_float<T>) {
    OFFER_UNARY(silu);
    OFFER_UNARY(gelu);
    OFFER_BINARY(hypot);
  }
  return nullptr;
}

template <class Stored, class T = compute_t<Stored>, class Result = vec<T>>
Function<T> find_function(const char* name) {
  OFFER("add", x + y);
  OFFER("mul", x * y);
  if constexpr (!is_bool<T> && !is_same<Stored, c32>) {
    OFFER("pow", pow<Stored>(x, y));
  }
  if constexpr (is_same<Stored, T>) {
    OFFER("sub", x - y);
    OFFER("div", x / y);
    OFFER("neg", -x);
    OFFER("fma", fma(x, y, x));
    OFFER_UNARY(abs);
    OFFER_UNARY(conj);
  }
  if constexpr (!is_complex<T> && !is_half<Stored>) {
    OFFER_BINARY(min);
    OFFER_BINARY(max);
    OFFER_UNARY(floor);
    OFFER_UNARY(ceil);
    OFFER_UNARY(relu);
  }
  if constexpr (is_same<Stored, T> && !is_integer<T>) {
    return find_inexact<T>(name);
  } else {
    return nullptr;
  }
}

template <class T, class Result = mask_of<T>>
Test<T> find_test(const char* name) {
  OFFER_UNARY(is_nan);
  OFFER_UNARY(is_inf);
  OFFER_UNARY(is_finite);
  OFFER("==", x == y);
  OFFER("!=", x != y);
  if constexpr (!is_complex<T>) {
    OFFER("<", x < y);
    OFFER("<=", x <= y);
    OFFER(">", x > y);
    OFFER(">=", x >= y);
  }
  return nullptr;
}

template <class Stored, class Out, class Pointer>
bool run(Pointer function, const Stored* x, const Stored* y, Out* out, std::size_t count) {
  constexpr std::size_t lanes = vec<compute_t<Stored>>::lanes;
  for (std::size_t i = 0; function && i < count; i += lanes) {
    const auto size = static_cast<int>(count - i < lanes ? count - i : lanes);
    store(out + i, function(load(x + i, size), load(y + i, size)), size);
  }
  return function != nullptr;
}

template <class... Types>
struct Conversions {
  template <class From>
  static void from_type(int to_type, const void* from, void* to, std::size_t count) {
    int index = 0;
    ((index++ == to_type ? convert(static_cast<const From*>(from), static_cast<Types*>(to), count)
                         : void()),
     ...);
  }
  static constexpr void (*table[])(int, const void*, void*, std::size_t) = {from_type<Types>...};
};

}  // namespace

template <class Stored>
bool apply(const char* name, const Stored* x, const Stored* y, Stored* out, std::size_t count) {
  return run(find_function<Stored>(name), x, y, out, count);
}

template <class Stored>
bool apply_test(const char* name, const Stored* x, const Stored* y, boolean* out,
                std::size_t count) {
  return run(find_test<compute_t<Stored>>(name), x, y, out, count);
}

void convert_by_index(int from_type, int to_type, const void* from, void* to, std::size_t count) {
  Conversions<OPRACK_STORED_TYPES>::table[from_type](to_type, from, to, count);
}

#define INSTANTIATE(S)                                                   \
  template bool apply(const char*, const S*, const S*, S*, std::size_t); \
  template bool apply_test(const char*, const S*, const S*, boolean*, std::size_t)

INSTANTIATE(boolean);
INSTANTIATE(u8);
INSTANTIATE(u16);
INSTANTIATE(u32);
INSTANTIATE(u64);
INSTANTIATE(i8);
INSTANTIATE(i16);
INSTANTIATE(i32);
INSTANTIATE(i64);
INSTANTIATE(f16);
INSTANTIATE(bf16);
INSTANTIATE(f32);
INSTANTIATE(f64);
INSTANTIATE(c32);
INSTANTIATE(c64);
INSTANTIATE(c128);

}  // namespace oprack::test
