// The operators that compare two broadcast operands.
#include "ops/functions.hpp"

namespace oprack::elementwise {

template <class T>
sdk::mask_of<T> equal(vec<T> x, vec<T> y) {
  return x == y;
}

template <class T>
sdk::mask_of<T> not_equal(vec<T> x, vec<T> y) {
  return x != y;
}

template <sdk::Ordered T>
sdk::mask_of<T> less(vec<T> x, vec<T> y) {
  return x < y;
}

template <sdk::Ordered T>
sdk::mask_of<T> less_equal(vec<T> x, vec<T> y) {
  return x <= y;
}

OPRACK_FUNCTION(Equal, equal);
OPRACK_FUNCTION(NotEqual, not_equal);
OPRACK_FUNCTION(Less, less);
OPRACK_FUNCTION(LessEqual, less_equal);

#define COMPARISON(name, Function, symbol, with_nan, takes, ...)                       \
  OPRACK_FORMULA_OF(name, Function, .summary = "Whether x " symbol " y",               \
                    .details = "It is " with_nan " where either is NaN. -0 equals 0.", \
                    .dtypes = takes,                                                   \
                    .inputs = {{"x", "the left sides"}, {"y", "the right sides"}},     \
                    .output = "the answer for each pair", __VA_ARGS__, .is_recorded = false)

COMPARISON(equal, Equal, "==", "false", "any", .ignores_sign = true);
COMPARISON(not_equal, NotEqual, "!=", "true", "any", .ignores_sign = true);
COMPARISON(less, Less, "<", "false", "bool integer float", .swaps_inputs = false);
COMPARISON(less_equal, LessEqual, "<=", "false", "bool integer float", .swaps_inputs = false);
COMPARISON(greater, Less, ">", "false", "bool integer float", .swaps_inputs = true);
COMPARISON(greater_equal, LessEqual, ">=", "false", "bool integer float", .swaps_inputs = true);

#undef COMPARISON

}  // namespace oprack::elementwise
