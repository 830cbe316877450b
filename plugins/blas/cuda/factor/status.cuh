// Decides whether a pivot counts as zero, and reports the matrices that have such a pivot.
// ops/pivot.hpp states the rule.
#pragma once

#include "cuda/common/numbers.cuh"
#include "cuda/factor/operands.hpp"
#include "ops/pivot.hpp"

namespace oprack::blas::cuda {

// A candidate pivot below this level is only the rounding error left from cancelling `original`,
// the input's element in the same position. Scaling each part first avoids overflow.
template <class T>
OPRACK_DEVICE sdk::real_t<T> noise_level(T original) {
  return magnitude(times_real(original, pivot_tolerance<sdk::real_t<T>>));
}

template <class T>
OPRACK_DEVICE T without_noise(T candidate, sdk::real_t<T> level) {
  return select(magnitude(candidate) < level, T{}, candidate);
}

OPRACK_DEVICE PackedNoise pack_noise(f32 level) { return __float_as_uint(level) >> 16; }
OPRACK_DEVICE PackedNoise pack_noise(f64 level) { return __double2hiint(level) >> 16; }

template <class T>
OPRACK_DEVICE sdk::real_t<T> unpack_noise(unsigned packed) {
  if constexpr (sdk::is_same<sdk::real_t<T>, f32>) {
    return __uint_as_float(packed << 16);
  } else {
    return __hiloint2double(static_cast<int>(packed << 16), 0);
  }
}

OPRACK_DEVICE int* info_of(const FactorOperands& operands, int64_t matrix) {
  return static_cast<int*>(operands.info.data) + operands.info.batch_offset(matrix);
}

// `info` is 0, or the position of the matrix's first bad pivot, counted from 1.
OPRACK_DEVICE void report_info(const FactorOperands& operands, int64_t matrix, int info) {
  if (operands.has_info) {
    *info_of(operands, matrix) = info;
  } else if (info != 0) {
    atomicMin(reinterpret_cast<long long*>(operands.report), operands.report_tag | matrix);
  }
}

}  // namespace oprack::blas::cuda
