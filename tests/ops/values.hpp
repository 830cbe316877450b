// Dtypes and values that the tests of several packs use.
#pragma once

#include "support/arrays.hpp"

namespace oprack::test {

inline constexpr Dtype float_dtypes[] = {OPRACK_F16, OPRACK_BF16, OPRACK_F32, OPRACK_F64};
inline constexpr Dtype complex_dtypes[] = {OPRACK_C32, OPRACK_C64, OPRACK_C128};
inline constexpr Dtype inexact_dtypes[] = {OPRACK_F16, OPRACK_BF16, OPRACK_F32, OPRACK_F64,
                                           OPRACK_C32, OPRACK_C64,  OPRACK_C128};

inline Array list(Dtype dtype, const std::vector<Number>& values) {
  return {dtype, {std::ssize(values)}, values};
}

// Covers the rounding of a result that is subnormal, as everyday values are only in f16.
inline double subnormal_step(Dtype dtype) {
  return sdk::real_dtype(dtype) == OPRACK_F16 ? 0x1p-24 : 0;
}

}  // namespace oprack::test
