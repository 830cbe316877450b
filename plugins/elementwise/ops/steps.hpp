// The sub-kernels that programs are built from. Each function returns null for a combination that
// has no meaning.
#pragma once

#include "oprack/abi/pointwise.h"
#include "ops/arguments.hpp"

namespace oprack::elementwise {

// These take only the dtypes that arithmetic is done in.
// x times a scalar.
const oprack_subkernel* scale_step(oprack_dtype dtype);
// op(x, y times a scalar).
const oprack_subkernel* join_step(BinaryOp op, oprack_dtype dtype);
// op(x). The identity needs no step, so it also gives null.
const oprack_subkernel* unary_step(UnaryOp op, oprack_dtype dtype);

// A logical operation on bool.
const oprack_subkernel* logical_step(LogicalOp op);

// These take half-precision dtypes too.
// x where a bool is true, else y.
const oprack_subkernel* select_step(oprack_dtype dtype);
// max(x, low).
const oprack_subkernel* raise_step(oprack_dtype dtype);
// min(max(x, low), high).
const oprack_subkernel* clamp_step(oprack_dtype dtype);

// A conversion between any two different dtypes.
const oprack_subkernel* conversion_step(oprack_dtype from, oprack_dtype to);

}  // namespace oprack::elementwise
