// Math on vec<T>. docs/numerics.md says where to find each function's error bound.
#pragma once

#include "oprack/sdk/math/activation.hpp"
#include "oprack/sdk/math/complex.hpp"
#include "oprack/sdk/math/pow.hpp"
#include "oprack/sdk/math/standard.hpp"
#include "oprack/sdk/vec.hpp"

namespace oprack::sdk {

/// 1 / x.
template <class T>
OPRACK_INLINE vec<T> rcp(vec<T> x) {
  return 1 / x;
}

}  // namespace oprack::sdk
