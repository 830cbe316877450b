// A formula whose gradient comes from recording it. The branch that it does not take is NaN.
#include "oprack/sdk/formula.hpp"

using oprack::sdk::vec;

template <class T>
vec<T> root(vec<T> x) {
  return select(x > 0, sqrt(x), vec<T>(0));
}

OPRACK_FORMULA(root, .summary = "The square root of x, or 0", .dtypes = "f32 f64",
               .inputs = {{"x", "the values"}});
