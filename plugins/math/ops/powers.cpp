// The operators that raise to a power: one exponent for each element, or one for all.
#include "oprack/sdk/formula.hpp"

namespace oprack::math {

using namespace oprack::sdk;

template <class T, class S>
vec<T> power(vec<T> x, vec<T> y, stored<S> /*dtype*/) {
  return pow<S>(x, y);
}

// Unlike sqrt, pow(x, 0.5) takes -0 to 0 and -inf to inf.
template <class T>
vec<T> half_power(vec<T> x) {
  return sqrt(select(is_inf(x), infinity<T>(), x + 0));
}

template <Real T, class S>
vec<T> scalar_power(vec<T> x, Scalar exponent, stored<S> /*dtype*/) {
  const auto y = static_cast<T>(exponent.real);
  if (y == 2) return x * x;
  if (y == T{0.5}) return half_power(x);
  if (y == T{-0.5}) return 1 / half_power(x);
  if (y == -1) return 1 / x;
  if (y == 3) return x * x * x;
  if (y == 1) return x;
  return pow<S>(x, y);
}

template <class T, class S>
complex_vec<T> scalar_power(complex_vec<T> x, Scalar exponent, stored<S> /*dtype*/) {
  return pow(x, exponent.as<complex<T>>());
}

// The exponent need not fit in T, so the vec form of pow cannot take it.
template <Integer T, class S>
vec<T> scalar_power(vec<T> x, Scalar exponent, stored<S> /*dtype*/) {
  auto n = static_cast<u64>(exponent.integer);
  if (exponent.real < 0) {
    if constexpr (is_signed_integer<T>) return pow(x, n % 2 == 0 ? -2 : -1);
    return select(x == 1, x, 0);
  }
  vec<T> product = 1;
  for (; n != 0; n /= 2) {
    if (n % 2 != 0) product = product * x;
    x = x * x;
  }
  return product;
}

OPRACK_FORMULA_AS(pow, power, .summary = "x to the power y",
                  .details =
                      "Special values are C99's. Integer powers are exact and wrap; a negative "
                      "integer exponent gives 0, unless the base is 1 or -1.",
                  .dtypes = "integer float complex",
                  .inputs = {{"x", "the bases"}, {"y", "the exponents"}}, .output = "the powers",
                  .is_recorded = false);

OPRACK_FORMULA_AS(pows, scalar_power, .summary = "x to one power",
                  .details =
                      "The rules are those of pow. The exponent is not rounded to half precision, "
                      "and an integer one need not fit the dtype.",
                  .dtypes = "integer float complex", .inputs = {{"x", "the bases"}},
                  .scalars = {{"exponent", "the power to raise every element to"}},
                  .output = "the powers", .is_recorded = false);

}  // namespace oprack::math
