// A formula that cannot be recorded, because it works on the bits of its values.
#include "oprack/sdk/formula.hpp"

using oprack::sdk::vec;

template <class T>
vec<T> next_number(vec<T> x) {
  return oprack::sdk::bits_as<T>(oprack::sdk::bits_as<uint32_t>(x) + 1);
}

OPRACK_FORMULA(next_number, .summary = "The next f32 away from 0", .dtypes = "f32",
               .inputs = {{"x", "the values"}});
