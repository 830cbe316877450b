// Formulas as another author would write them. The pack has no code for the NPU.
#include "oprack/sdk/formula.hpp"

namespace npu_formulas {

using namespace oprack::sdk;

template <class T>
vec<T> softsign(vec<T> x) {
  return x / (1 + abs(x));
}
OPRACK_FORMULA(softsign, .summary = "x / (1 + |x|)", .inputs = {{"x", "the values"}});

template <class T>
vec<T> shrink(vec<T> x, vec<T> y, vec<T> limit) {
  const vec<T> size = max(hypot(x, y) - limit, 0);
  return select(x < y, copysign(size, x), fma(x, y, min(x, limit)));
}
OPRACK_FORMULA(shrink, .summary = "Uses a scalar and the exact functions", .dtypes = "f16 f32 f64",
               .inputs = {{"x", "the first values"}, {"y", "the second values"}},
               .scalars = {{"limit", "the threshold", "0.5"}});

template <class T>
vec<T> activations(vec<T> x) {
  return relu(x) + 2 * gelu(x) + 4 * silu(x);
}
OPRACK_FORMULA(activations, .summary = "A sum of three activations", .dtypes = "f32 f64",
               .inputs = {{"x", "the values"}});

template <class T>
vec<T> skipping(vec<T> x) {
  if (all(x < 0)) return -x;
  vec<T> y = abs(x);
  if (any(x > 1)) y = select(x > 1, sqrt(x), y);
  return y;
}
OPRACK_FORMULA(skipping, .summary = "Skips the work that no lane needs", .dtypes = "f32",
               .inputs = {{"x", "the values"}});

template <class T>
complex_vec<T> mix(complex_vec<T> z, complex_vec<T> w, complex_vec<T> gain) {
  return gain * conj(z) * exp(w) / (1 + abs(z));
}
OPRACK_FORMULA(mix, .summary = "gain conj(z) exp(w) / (1 + |z|)", .dtypes = "c32 c64",
               .inputs = {{"z", "the signal"}, {"w", "the exponents"}},
               .scalars = {{"gain", "multiplies the result", "1"}});

template <class T>
vec<T> wrapped(vec<T> x, vec<T> y, vec<T> step) {
  return select(x > y, x - x / y * y, max(x, y) * step);
}
OPRACK_FORMULA(wrapped, .summary = "Integer arithmetic", .dtypes = "u8 i16 u32 i64",
               .inputs = {{"x", "the dividends"}, {"y", "the divisors"}},
               .scalars = {{"step", "a factor", "1"}});

template <class T>
mask_of<T> is_near(vec<T> x, vec<T> y, vec<T> distance) {
  return (abs(x - y) <= distance && !is_nan(x)) || x == 2;
}
OPRACK_FORMULA(is_near, .summary = "Whether x is 2 or near y", .dtypes = "bf16 f32",
               .inputs = {{"x", "the first values"}, {"y", "the second values"}},
               .scalars = {{"distance", "the greatest distance", "1"}});

template <class T>
vec<T> exponent_bits(vec<T> x) {
  return bits_as<T>(bits_as<u32>(x) & 0x7f800000);
}
OPRACK_FORMULA(exponent_bits, .summary = "Works on bits, so it cannot be recorded", .dtypes = "f32",
               .inputs = {{"x", "the values"}});

}  // namespace npu_formulas
