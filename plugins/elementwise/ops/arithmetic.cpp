// The operators that are one formula of two broadcast operands.
#include "ops/functions.hpp"

namespace oprack::elementwise {

OPRACK_FORMULA(add, .summary = "x + y", .details = "Integers wrap. For bool it is \"or\".",
               .dtypes = "any", .inputs = {{"x", "the first term"}, {"y", "the second term"}},
               .output = "the sums");

OPRACK_FORMULA(sub, .summary = "x - y", .details = "Integers wrap.",
               .dtypes = "integer float complex",
               .inputs = {{"x", "the values to subtract from"}, {"y", "the values to subtract"}},
               .output = "the differences");

OPRACK_FORMULA(mul, .summary = "x * y", .details = "Integers wrap. For bool it is \"and\".",
               .dtypes = "any", .inputs = {{"x", "the first factor"}, {"y", "the second factor"}},
               .output = "the products");

OPRACK_FORMULA(div, .summary = "x / y",
               .details = "Integer quotients round down, and integer division by zero gives 0.",
               .dtypes = "integer float complex",
               .inputs = {{"x", "the dividends"}, {"y", "the divisors"}},
               .output = "the quotients");

OPRACK_FORMULA_AS(maximum, max, .summary = "The greater of x and y",
                  .details = "The result is NaN where either is NaN.",
                  .dtypes = "bool integer float",
                  .inputs = {{"x", "the first values"}, {"y", "the second values"}},
                  .output = "the greater values");

OPRACK_FORMULA_AS(minimum, min, .summary = "The lesser of x and y",
                  .details = "The result is NaN where either is NaN.",
                  .dtypes = "bool integer float",
                  .inputs = {{"x", "the first values"}, {"y", "the second values"}},
                  .output = "the lesser values");

}  // namespace oprack::elementwise
