// The CPU's tile functions for scal and axpy. They round as the formulas do, but test alpha only
// once, and leave complex parts interleaved: separating them takes longer than the arithmetic.
#pragma once

#include "cpu/common/numbers.hpp"

namespace oprack::blas {

// Computes alpha x, plus y if `adds` is set.
template <class T, bool adds>
void scale_tile(const void* const* inputs, void* output, const oprack_scalar* scalars,
                int64_t count) {
  const auto* const x = static_cast<const T*>(inputs[0]);
  const auto* const y = static_cast<const T*>(inputs[adds ? 1 : 0]);
  const auto fill = [=](auto result) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i += lanes<T>) {
      store_vec(static_cast<T*>(output) + i, result(load_vec(x + i), load_vec(y + i)));
    }
  };
  const auto scale_by = [&](auto factor) {
    fill([=](Vec<T> u, Vec<T> v) { return adds ? factor.times_plus(u, v) : factor.times(u); });
  };
  const T alpha = scalar_as<T>(scalars[0]);
  if (adds && is_zero(alpha)) {
    fill([](Vec<T> /*u*/, Vec<T> v) { return v; });
  } else if (!is_complex<T> || reals(&alpha)[parts<T> - 1] == 0) {
    scale_by(Coefficient<real_t<T>>(reals(&alpha)[0]));
  } else {
    scale_by(Coefficient<T>(alpha));
  }
}

}  // namespace oprack::blas
