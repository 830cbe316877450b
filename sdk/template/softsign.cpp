// A whole pack: one operator, with its checks, its help, and kernels for the CPU and for CUDA.
#include <oprack/sdk/formula.hpp>

using oprack::sdk::vec;

template <class T>
vec<T> softsign(vec<T> x) {
  return x / (1 + abs(x));
}

OPRACK_FORMULA(softsign, .summary = "x / (1 + |x|)", .dtypes = "float",
               .inputs = {{"x", "the values to squash"}});
