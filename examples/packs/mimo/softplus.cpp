// A formula that avoids overflow. Its derivative rule is in softplus_gradient.cpp.
#include <oprack/sdk/formula.hpp>

using oprack::sdk::vec;

template <class T>
vec<T> softplus(vec<T> x) {
  return max(x, 0) + log1p(exp(-abs(x)));
}

OPRACK_FORMULA(softplus, .summary = "log(1 + exp(x)), as in soft bits",
               .inputs = {{"x", "the values"}});
