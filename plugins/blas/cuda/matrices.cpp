// The host's side of a batch of strided matrices.
#include "cuda/matrices.hpp"

namespace oprack::blas::cuda {

Matrices::Matrices(const MatrixLayout& layout, const sdk::Loop& batch, int operand)
    : MatrixLayout(layout), batch_rank(batch.rank) {
  std::copy_n(batch.shape.begin(), batch_rank, batch_shape);
  std::copy_n(batch.strides[operand].begin(), batch_rank, batch_strides);
}

int64_t Matrices::batch_count() const {
  int64_t count = 1;
  for (int axis = 0; axis < batch_rank; ++axis) count *= batch_shape[axis];
  return count;
}

}  // namespace oprack::blas::cuda
