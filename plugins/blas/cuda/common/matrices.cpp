// The parts of `Matrices` that run only on the host.
#include "cuda/common/matrices.hpp"

#include "cuda/common/device_function.hpp"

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

int64_t Matrices::pack(int64_t rows, int64_t columns, bool keeps_broadcasts) {
  const bool by_rows = rows == 1 || (columns > 1 && is_row_major());
  const int64_t leading =
      sdk::round_up(by_rows ? columns : rows, wide_alignment / sdk::size_of(dtype));
  conjugate = false;
  row_stride = by_rows ? leading : 1;
  column_stride = by_rows ? 1 : leading;
  // A broadcast view may be so large that the size of its copy would overflow.
  const auto product = [](int64_t x, int64_t y) {
    if (x > (int64_t{1} << 56) / y) sdk::unsupported("a copy of an operand would fit no device");
    return x * y;
  };
  int64_t elements = product(leading, std::max<int64_t>(by_rows ? rows : columns, 1));
  for (int axis = batch_rank - 1; axis >= 0; --axis) {
    if (keeps_broadcasts && batch_strides[axis] == 0) continue;
    batch_strides[axis] = elements;
    elements = product(elements, batch_shape[axis]);
  }
  return elements * sdk::size_of(dtype);
}

int checked_order(int64_t n) {
  // No device has the memory for such a matrix.
  if (n > 1 << 21) sdk::unsupported("n is ", n, ", but the limit is 2^21");
  return static_cast<int>(n);
}

Matrices columns_of(oprack_dtype dtype, int64_t stride, const sdk::Loop& batch, int operand) {
  Matrices vectors({}, batch, operand);
  vectors.dtype = dtype;
  vectors.row_stride = stride;
  return vectors;
}

}  // namespace oprack::blas::cuda
