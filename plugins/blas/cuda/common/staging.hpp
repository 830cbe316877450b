// Plans staging: a block's threads copy several small matrices to or from shared memory together.
#pragma once

#include "cuda/common/device_function.hpp"
#include "cuda/common/matrices.hpp"

namespace oprack::blas::cuda {

// Integer division by a fixed-point reciprocal. It is exact while the dividend times the divisor is
// below 2^31.
struct Divisor {
  unsigned value = 1;
  unsigned reciprocal = 1U << 31;

  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : value(static_cast<unsigned>(divisor)),
        reciprocal(static_cast<unsigned>(sdk::ceil_div(int64_t{1} << 31, divisor))) {}

  OPRACK_HOST_DEVICE int quotient(unsigned dividend) const {
    return static_cast<int>(uint64_t{2 * dividend} * reciprocal >> 32);
  }
};

// An odd row pitch avoids bank conflicts when threads read down a column in shared memory.
OPRACK_HOST_DEVICE constexpr int odd_pitch(int columns) { return columns | 1; }

inline constexpr int staging_threads = 256;

// The copies are row-major. To coalesce global accesses, neighbouring threads go along the
// operand's rows, columns or batch, whichever has the shortest stride.
struct Staging {
  int pitch = 0, area = 0;  // the row stride and the matrix stride of the copies
  int elements = 0;
  bool by_rows = false, by_matrices = false;
  Divisor inner, middle;

  Staging() = default;
  Staging(const Matrices& operand, int count, int rows, int columns, int row_pitch);
};

// The number of matrices for each block, if a matrix needs `bytes` of shared memory and `threads`.
int matrices_per_block(int64_t batch, int64_t bytes, int64_t threads);

}  // namespace oprack::blas::cuda
