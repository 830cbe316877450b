// The operators that are one standard function. The tests read each bound from its details.
#include "oprack/sdk/formula.hpp"
#include "oprack/sdk/math/bases.hpp"
#include "oprack/sdk/math/erf.hpp"
#include "oprack/sdk/math/inverse_hyperbolic.hpp"
#include "oprack/sdk/math/roots.hpp"

namespace oprack::math {

using namespace oprack::sdk;

// These dtypes reuse the code of f32 and c64. f16 has its own, because it is common and a separate
// conversion step costs time.
#define WIDENED "bf16 c32"
#define WITHIN(ulps) "Within " #ulps " ULP."
#define BOTH_WITHIN(ulps, complex_ulps) \
  WITHIN(ulps) " A complex result is within " #complex_ulps " ULP of its larger part."
#define FUNCTION(name, meaning, bounds, takes, widens)                         \
  OPRACK_FORMULA(name, .summary = meaning, .details = bounds, .dtypes = takes, \
                 .inputs = {{"x", "the arguments"}}, .widened = widens, .is_recorded = false)
#define REAL_FUNCTION(name, meaning, ulps) FUNCTION(name, meaning, WITHIN(ulps), "float", WIDENED)
#define COMPLEX_FUNCTION(name, meaning, ulps, complex_ulps) \
  FUNCTION(name, meaning, BOTH_WITHIN(ulps, complex_ulps), "float complex", WIDENED)

COMPLEX_FUNCTION(exp, "e to the power x", 2, 6);
REAL_FUNCTION(exp2, "2 to the power x", 2.5);
REAL_FUNCTION(expm1, "exp(x) - 1, accurate near 0", 2.5);
COMPLEX_FUNCTION(log, "The natural logarithm of x", 1.5, 4);
REAL_FUNCTION(log2, "The logarithm of x in base 2", 2);
REAL_FUNCTION(log10, "The logarithm of x in base 10", 2.5);
REAL_FUNCTION(log1p, "log(1 + x), accurate near 0", 2);

// These two functions are so cheap that a conversion step would dominate, so bf16 also has its own
// code.
FUNCTION(sqrt, "The square root of x", BOTH_WITHIN(0.5, 3), "float complex", "c32");
OPRACK_FORMULA(rsqrt, .summary = "1 / sqrt(x)", .details = WITHIN(2),
               .inputs = {{"x", "the arguments"}});
REAL_FUNCTION(cbrt, "The real cube root of x", 1.5);

COMPLEX_FUNCTION(sin, "The sine of x radians", 2, 8);
COMPLEX_FUNCTION(cos, "The cosine of x radians", 2, 8);
COMPLEX_FUNCTION(tan, "The tangent of x radians", 4, 10);
COMPLEX_FUNCTION(asin, "The inverse sine of x, in radians", 3, 8);
COMPLEX_FUNCTION(acos, "The inverse cosine of x, in radians", 2, 8);
COMPLEX_FUNCTION(atan, "The inverse tangent of x, in radians", 2.5, 6);

COMPLEX_FUNCTION(sinh, "The hyperbolic sine of x", 3.5, 8);
COMPLEX_FUNCTION(cosh, "The hyperbolic cosine of x", 2.5, 8);
COMPLEX_FUNCTION(tanh, "The hyperbolic tangent of x", 3, 10);
REAL_FUNCTION(asinh, "The inverse hyperbolic sine of x", 3);
REAL_FUNCTION(acosh, "The inverse hyperbolic cosine of x", 3);
COMPLEX_FUNCTION(atanh, "The inverse hyperbolic tangent of x", 3.5, 6);

REAL_FUNCTION(erf, "The error function of x", 2);

template <Real T, class S>
vec<T> erf_complement(vec<T> x, stored<S> /*dtype*/) {
  return erfc<S>(x);
}

OPRACK_FORMULA_AS(erfc, erf_complement, .summary = "1 - erf(x), accurate for large x",
                  .details = WITHIN(4), .inputs = {{"x", "the arguments"}}, .is_recorded = false);

FUNCTION(sigmoid, "1 / (1 + exp(-x))",
         WITHIN(3) " A complex result r is within 6 ULP of its larger part, times 1 + |r|.",
         "float complex", WIDENED);

OPRACK_FORMULA(atan2, .summary = "The angle of the point (x, y)", .details = WITHIN(3),
               .inputs = {{"y", "the ordinates"}, {"x", "the abscissas"}},
               .output = "the angles, in radians from -pi to pi", .widened = WIDENED,
               .is_recorded = false);

#define ROUNDING(name, meaning)                                                                  \
  OPRACK_FORMULA(name, .summary = meaning, .details = "Exact. A result of 0 has the sign of x.", \
                 .dtypes = "bool integer float", .inputs = {{"x", "the values to round"}},       \
                 .output = "the whole numbers, in the dtype of x", .unchanged = "integer",       \
                 .is_recorded = false)

ROUNDING(floor, "x rounded down");
ROUNDING(ceil, "x rounded up");
ROUNDING(trunc, "x rounded towards zero");
ROUNDING(round, "x rounded to the nearest whole number, and halves to the even one");

template <Ordered T>
vec<T> sign(vec<T> x) {
  if constexpr (is_unsigned_integer<T>) {
    return min(x, 1);
  } else {
    return select(x > 0, 1, select(x < 0, -1, abs(x)));
  }
}

OPRACK_FORMULA(sign, .summary = "-1, 0 or 1, as x is negative, zero or positive",
               .details = "Exact. Both zeros give 0, and NaN gives NaN.", .dtypes = "integer float",
               .inputs = {{"x", "the values"}}, .output = "the signs");

#undef WIDENED
#undef WITHIN
#undef BOTH_WITHIN
#undef FUNCTION
#undef REAL_FUNCTION
#undef COMPLEX_FUNCTION
#undef ROUNDING

}  // namespace oprack::math
