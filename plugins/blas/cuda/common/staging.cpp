// Plans the copying of small matrices to or from shared memory.
#include "cuda/common/staging.hpp"

namespace oprack::blas::cuda {

Staging::Staging(const Matrices& operand, int count, int rows, int columns, int row_pitch)
    : pitch(row_pitch),
      area(rows * row_pitch),
      elements(count * rows * columns),
      by_rows(rows == 1 || (columns > 1 && operand.is_row_major())) {
  const int64_t step = std::abs(by_rows ? operand.column_stride : operand.row_stride);
  by_matrices = operand.batch_step() != 0 && operand.batch_step() < step;
  const int length = std::max(by_rows ? columns : rows, 1);
  inner = Divisor(by_matrices ? count : length);
  middle = Divisor(by_matrices ? length : std::max(by_rows ? rows : columns, 1));
}

int matrices_per_block(int64_t batch, int64_t bytes, int64_t threads) {
  constexpr int64_t ample_bytes = 40 << 10;
  const int64_t most = std::min({batch, ample_bytes / bytes, staging_threads / threads});
  return static_cast<int>(std::max<int64_t>(most, 1));
}

}  // namespace oprack::blas::cuda
