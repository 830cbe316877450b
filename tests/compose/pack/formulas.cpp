// Formulas whose recordings are easy to get wrong.
#include "oprack/sdk/formula.hpp"

using namespace oprack::sdk;

// The root is NaN wherever neither select takes it, and one mask is computed from the root itself.
template <class T>
vec<T> roots(vec<T> x) {
  const vec<T> root = sqrt(x);
  return select(x > 0, root, 0) + select(root > 1, 2 * root, x);
}

template <class T>
vec<T> rooted(vec<T> x, vec<T> s) {
  return x * sqrt(s);
}

// Its name is also that of the SDK's namespace for array code.
template <class T>
vec<T> compose(vec<T> x) {
  static_assert(!is_signed_integer<T>);
  return x / 2;
}

OPRACK_FORMULA(roots, .dtypes = "f32", .inputs = {{"x"}});
OPRACK_FORMULA(rooted, .dtypes = "c64", .inputs = {{"x"}}, .scalars = {{"s"}});
OPRACK_FORMULA(compose, .dtypes = "i32 u32", .inputs = {{"x"}}, .ignores_sign = true);
