// The rule by which every device's inverse, solve and cholesky decide that a pivot is zero.
//
// A pivot is an element of the input from which elimination has subtracted products. When those
// cancel the element, rounding may leave a tiny remainder in place of 0. So a candidate pivot p
// counts as zero if
//
//   p == 0   or   |p| < pivot_tolerance |a|,
//
// where a is the input's element in the same row and column, and |z| is |re z| + |im z|. Changing a
// by a few units in its last place would then make p exactly 0. The rule does not depend on how
// rows and columns are scaled, or on how a kernel blocks its updates.
//
// A matrix is singular when all the candidates in a column count as zero. Cholesky has one
// candidate, the diagonal element, which must also be positive.
#pragma once

namespace oprack::blas {

// Four times the machine epsilon of the type that elimination computes in. Multiply each part of a
// complex element by the tolerance before adding the parts, so that the sum cannot overflow.
template <class Real>
inline constexpr Real pivot_tolerance = sizeof(Real) == 4 ? 0x1p-21 : 0x1p-50;

}  // namespace oprack::blas
