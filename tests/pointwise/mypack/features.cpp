// One operator for each thing that a formula may ask for.
#include <oprack/sdk/formula.hpp>

namespace mypack {
namespace {

using namespace oprack::sdk;

template <class T>
vec<T> blend(vec<T> x, vec<T> y, vec<T> z, vec<T> weight, vec<T> offset) {
  return x * weight + y * z + offset;
}

OPRACK_FORMULA(blend, .summary = "x weight + y z + offset", .dtypes = "i64 f32 c64",
               .inputs = {{"x"}, {"y"}, {"z"}},
               .scalars = {{"weight", "multiplies x"}, {"offset", "is added last", "10"}});

template <class T>
mask<T> exceeds(vec<T> x, Scalar limit) {
  return x > limit.as<T>();
}

OPRACK_FORMULA(exceeds, .summary = "x > limit", .dtypes = "f16 f64", .inputs = {{"x"}},
               .scalars = {{"limit"}});

OPRACK_FORMULA_AS(magnitude, abs, .summary = "|x|", .dtypes = "f32 c32", .inputs = {{"x"}});

template <class T, class S>
vec<T> add_size(vec<T> x, stored<S> /*type*/) {
  return x + sizeof(S);
}

OPRACK_FORMULA(add_size, .summary = "x plus its size in bytes", .dtypes = "bf16 f32",
               .inputs = {{"x"}});

template <class S>
mask<u16> is_odd(half_bits<S> x) {
  return (x.bits & 1) == 1;
}

OPRACK_FORMULA(is_odd, .summary = "The last bit", .dtypes = "f16", .inputs = {{"x"}});

}  // namespace
}  // namespace mypack
