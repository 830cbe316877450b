// The operators that tell finite numbers, infinities and NaN apart.
#include "oprack/sdk/formula.hpp"

namespace oprack::math {

using namespace oprack::sdk;

// The SDK's functions serve every dtype. Half precision is quicker to judge by its bits.
template <class S>
inline constexpr int infinity_bits = is_same<S, f16> ? 0x7c00 : 0x7f80;

// Signed, because AVX2 compares only signed integers in one step.
template <class S>
vec<i16> magnitude_bits(half_bits<S> x) {
  return bits_as<i16>(x.bits & 0x7fff);
}

template <class S>
mask<i16> is_inf(half_bits<S> x) {
  return magnitude_bits(x) == infinity_bits<S>;
}

template <class S>
mask<i16> is_finite(half_bits<S> x) {
  return magnitude_bits(x) < infinity_bits<S>;
}

template <class S>
mask<i16> is_nan(half_bits<S> x) {
  return magnitude_bits(x) > infinity_bits<S>;
}

OPRACK_FORMULA(is_inf, .summary = "Whether x is infinite",
               .details = "A complex number is infinite if either part is, even beside NaN.",
               .dtypes = "any", .inputs = {{"x", "the values to test"}},
               .output = "true for each infinity, of either sign");

OPRACK_FORMULA(is_finite, .summary = "Whether x is neither infinite nor NaN",
               .details = "A complex number is finite if both parts are.", .dtypes = "any",
               .inputs = {{"x", "the values to test"}}, .output = "true for each finite value");

OPRACK_FORMULA(is_nan, .summary = "Whether x is NaN",
               .details = "A complex number is NaN if either part is.", .dtypes = "any",
               .inputs = {{"x", "the values to test"}}, .output = "true for each NaN");

}  // namespace oprack::math
