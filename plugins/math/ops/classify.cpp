// The operators that tell finite numbers, infinities and NaN apart, and act on that.
#include "oprack/sdk/formula.hpp"

namespace oprack::math {

using namespace oprack::sdk;

// The SDK's functions accept every dtype, but half-precision values are faster to classify by their
// bits.
template <class S>
inline constexpr int infinity_bits = is_same<S, f16> ? 0x7c00 : 0x7f80;

// The result is signed, because AVX2 has a single instruction only for signed comparisons.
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

// Converts a replacement value for storing as an `S`. A finite value saturates instead of becoming
// infinite.
template <class S>
compute_t<S> saturated(f64 value) {
  constexpr f64 largest_f64 = 0x1.fffffffffffffp1023;
  constexpr f64 largest = is_same<S, f16>    ? 0x1.ffcp15
                          : is_same<S, bf16> ? 0x1.fep127
                          : is_same<S, f32>  ? 0x1.fffffep127
                                             : largest_f64;
  const f64 size = value < 0 ? -value : value;
  if (size > largest && size <= largest_f64) value = value < 0 ? -largest : largest;
  if constexpr (is_half<S>) return detail::before_half(value);
  return static_cast<compute_t<S>>(value);
}

// A replacement value, converted from the launch's scalar once, before the loop.
template <class S>
struct Replacement {
  vec<compute_t<S>> value;

  Replacement() = default;
  explicit Replacement(Scalar given) : value(saturated<S>(given.real)) {}
};

struct NanToNum {
  template <class S>
  using Parameter = Replacement<real_t<S>>;

  template <Real T, class S>
  static vec<T> call(vec<T> x, Replacement<S> nan, Replacement<S> above, Replacement<S> below) {
    const vec<T> limit = select(x > 0, above.value, below.value);
    return select(is_inf(x), limit, select(is_nan(x), nan.value, x));
  }

  template <class T, class... S>
  static complex_vec<T> call(complex_vec<T> z, Replacement<S>... replacements) {
    return {call(z.re, replacements...), call(z.im, replacements...)};
  }
};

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

OPRACK_FORMULA_OF(nan_to_num, NanToNum, .summary = "x with NaN and infinities replaced",
                  .details =
                      "A finite replacement that is too large for the dtype, as the "
                      "defaults are, becomes its largest finite value of that sign. Each "
                      "part of a complex number is replaced on its own.",
                  .dtypes = "any", .inputs = {{"x", "the values"}},
                  .scalars = {{"nan", "replaces NaN", "0", true},
                              {"posinf", "replaces inf", "1.7976931348623157e308", true},
                              {"neginf", "replaces -inf", "-1.7976931348623157e308", true}},
                  .output = "the values, with the replacements", .unchanged = "bool integer",
                  .is_recorded = false);

}  // namespace oprack::math
