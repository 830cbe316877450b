// Matrix products on the cube units, which multiply only real f32 matrices.
#pragma once

#include "oprack/sdk/ascend.hpp"

namespace oprack::blas {

// A batch of matrices. Any transposition is in the strides; the conjugation is still to be applied.
struct Factor {
  sdk::ascend::Array values;
  bool conjugated = false;
};

// out = left right, where `out` is a packed f32 or c64 array. It splits the factors into real and
// imaginary planes, and takes four real products for two complex factors, or fewer for a real one.
void multiply_by_planes(sdk::ascend::Queue& queue, const sdk::ascend::Array& out,
                        const Factor& left, const Factor& right);

}  // namespace oprack::blas
