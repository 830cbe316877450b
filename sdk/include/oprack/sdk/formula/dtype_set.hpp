// Sets of dtypes at compile time, written as a schema writes them.
#pragma once

#include <array>

#include "oprack/sdk/dtype.hpp"

namespace oprack::sdk {

// Bit i stands for `named_dtypes[i]`.
using DtypeSet = uint32_t;

// Reads dtype names and the classes `any`, `integer`, `float` and `complex`, with spaces between.
constexpr DtypeSet dtype_set(std::string_view list) {
  if (list.empty()) return 0;
  const std::string_view word = list.substr(0, list.find(' '));
  DtypeSet set = 0;
  DtypeSet bit = 1;
  for (const NamedDtype& named : named_dtypes) {
    if (stands_for(word, named)) set |= bit;
    bit *= 2;
  }
  if (set == 0) invalid_argument("a word in the list is neither a dtype nor a class of dtypes");
  return set | dtype_set(list.substr(std::min(word.size() + 1, list.size())));
}

// The position in `named_dtypes`, or its size for a dtype that has no name.
constexpr size_t index_of(oprack_dtype dtype) {
  size_t index = 0;
  while (index < std::size(named_dtypes) && named_dtypes[index].dtype != dtype) ++index;
  return index;
}

constexpr bool includes(DtypeSet set, oprack_dtype dtype) { return set >> index_of(dtype) & 1; }

// A value for each dtype that has a name.
template <class Value>
class ByDtype {
 public:
  // `make(S{})` gives the value for element type S.
  template <class Make>
  constexpr explicit ByDtype(Make make) {
    fill<boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, c32, c64, c128>(make);
  }

  // Any other dtype gives `Value{}`.
  constexpr Value operator[](oprack_dtype dtype) const { return values_[index_of(dtype)]; }

 private:
  template <class... S, class Make>
  constexpr void fill(Make make) {
    ((values_[index_of(dtype_of<S>)] = make(S{})), ...);
  }

  std::array<Value, std::size(named_dtypes) + 1> values_{};
};

}  // namespace oprack::sdk
