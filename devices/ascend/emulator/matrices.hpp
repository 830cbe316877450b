// Textbook matrix inversion, shared by aclnnInverse and asdBlas.
#pragma once

#include "tensors.hpp"

namespace emulator {

// What the inversion does when a pivot is exactly 0.
enum class ZeroPivot {
  raise,   // an AI CPU exception on the stream
  divide,  // divides by it, which gives infinities and NaN
};

// Inverts each matrix of `from` into `to`, in f32 arithmetic unless the dtype has f64 parts.
void invert(const Tensor& from, const Tensor& to, bool pivoting, ZeroPivot zero_pivot);

}  // namespace emulator
