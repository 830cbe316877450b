// The device functions that keep a whole matrix, or a Cholesky panel, on one multiprocessor.
// blocked_kernels.hpp has the functions for larger inverses and systems.
#pragma once

#include "cuda/common/strips.hpp"
#include "cuda/factor/operands.hpp"

namespace oprack::blas::cuda {

struct RegisterInverseArguments {
  FactorOperands operands;
  bool is_packed = false;  // a and out are both row-major with no gaps
  Divisor padding;         // `odd_pitch` adds one element after this many
};

// `function` is empty if a matrix does not fit in one multiprocessor's registers.
struct RegisterInverse {
  DeviceFunction<RegisterInverseArguments> function;
  int matrices_per_block = 1;
};
RegisterInverse register_inverse(oprack_dtype dtype, int n);

// Shared memory holds each augmented matrix [a b], and then the noise levels of each a.
struct SystemArguments {
  FactorOperands operands;
  Matrices b;
  Strips strips;
};
DeviceFunction<SystemArguments> small_system(oprack_dtype dtype, int threads, size_t shared_bytes);

// Each thread of a Cholesky factorisation holds this many rows and columns, distributed cyclically.
inline constexpr int cholesky_square = 4;

// Each block of `cholesky_panel` finishes this many rows below the diagonal block.
inline constexpr int panel_rows = 32;

struct CholeskyArguments {
  FactorOperands operands;
  int first_step = 0;                          // of a panel
  Divisor side{leaf_order / cholesky_square};  // a matrix has side x side threads
  int count = 1;                               // matrices in a block
};
// Finishes the rows below one diagonal block, which the grid's second axis covers. Every block
// factors the diagonal block redundantly, so this function does not write the diagonal block.
DeviceFunction<CholeskyArguments> cholesky_panel(oprack_dtype dtype);
// Factors all the diagonal blocks, which the grid's second axis covers. It runs after all panels.
DeviceFunction<CholeskyArguments> cholesky_diagonal(oprack_dtype dtype, int threads,
                                                    size_t shared_bytes);

}  // namespace oprack::blas::cuda
