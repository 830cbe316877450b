// Textbook matrix inversion, shared by aclnnInverse and asdBlas.
#pragma once

#include "tensors.hpp"

namespace emulator {

// What a zero pivot leads to. No document says, so the emulator shows both usual outcomes.
enum class ZeroPivot {
  skip,    // a finite matrix that is not an inverse
  divide,  // infinities and NaN
};

// Inverts each matrix of `from` into `to`, in f32 arithmetic unless the dtype has f64 parts.
void invert(const Tensor& from, const Tensor& to, bool pivoting, ZeroPivot zero_pivot);

}  // namespace emulator
