// Cuts blocks out of operands, and plans their products.
#include "cuda/common/sequence.hpp"

#include <numeric>

namespace oprack::blas::cuda {

Block::Block(const sdk::Request& request, int home, const Matrices& matrices, int64_t rows,
             int64_t columns)
    : home_(home),
      alignment_((home == in_output ? request.output() : request.input(home)).alignment),
      matrices_(matrices),
      rows_(rows),
      columns_(columns) {}

Block::Block(oprack_dtype dtype, int64_t offset_bytes, int64_t count, int64_t rows, int64_t columns)
    : home_(in_workspace),
      alignment_(workspace_alignment),
      offset_(offset_bytes),
      rows_(rows),
      columns_(columns) {
  matrices_.dtype = dtype;
  matrices_.row_stride = columns;
  matrices_.column_stride = 1;
  matrices_.batch_rank = 1;
  matrices_.batch_shape[0] = count;
  matrices_.batch_strides[0] = rows * columns;
}

Block Block::rows(Range range) const {
  Block part = *this;
  part.offset_ += range.begin * matrices_.row_stride * sdk::size_of(matrices_.dtype);
  part.rows_ = range.size();
  return part;
}

Block Block::transposed() const {
  Block other = *this;
  other.matrices_.transpose();
  std::swap(other.rows_, other.columns_);
  return other;
}

Block Block::conjugated() const {
  Block other = *this;
  other.matrices_.conjugate = !matrices_.conjugate && sdk::is_complex_dtype(matrices_.dtype);
  return other;
}

Block Block::upside_down() const {
  Block other = *this;
  other.offset_ += (rows_ - 1) * matrices_.row_stride * sdk::size_of(matrices_.dtype);
  other.matrices_.row_stride = -matrices_.row_stride;
  return other;
}

Block Block::in_workspace_at(int64_t& offset_bytes) const {
  Block copy = *this;
  copy.home_ = in_workspace;
  copy.alignment_ = workspace_alignment;
  copy.offset_ = offset_bytes;
  offset_bytes += copy.matrices_.pack(rows_, columns_, false);
  return copy;
}

sdk::Layout Block::layout() const {
  const int rank = matrices_.batch_rank;
  sdk::Layout layout = sdk::packed_layout(matrices_.dtype, {});
  layout.rank = rank + 2;
  layout.alignment = static_cast<uint32_t>(std::gcd(std::gcd(alignment_, offset_), wide_alignment));
  std::copy_n(matrices_.batch_shape, rank, layout.shape);
  std::copy_n(matrices_.batch_strides, rank, layout.strides);
  layout.shape[rank] = rows_;
  layout.strides[rank] = matrices_.row_stride;
  layout.shape[rank + 1] = columns_;
  layout.strides[rank + 1] = matrices_.column_stride;
  return layout;
}

Matrices Block::at(const sdk::Launch& launch) const {
  const char* base = home_ == in_workspace ? launch.workspace<char>()
                     : home_ == in_output  ? launch.output<char>()
                                           : launch.input<char>(home_);
  Matrices located = matrices_;
  located.point_at(base + offset_);
  return located;
}

std::optional<uint64_t> Sequence::reserve_scratch(const sdk::Request& request, uint64_t bytes) {
  if (own_bytes_ + bytes > request.workspace_limit()) return std::nullopt;
  scratch_bytes_ = std::max(scratch_bytes_, bytes);
  return own_bytes_;
}

void Sequence::add_product(const sdk::Request& request, Weights weights, const Block& a,
                           const Block& b, const Block& out) {
  // gemm conjugates only as it transposes.
  const auto stored = [](const Block& factor) {
    return (factor.matrices().conjugate ? factor.transposed() : factor).layout();
  };
  const auto op = [](const Block& factor) { return factor.matrices().conjugate ? "C" : "N"; };
  const sdk::Layout left = stored(a), right = stored(b), result = out.layout();

  std::vector<int64_t> key{*op(a), *op(b)};
  for (const sdk::Layout* layout : {&left, &right, &result}) {
    key.push_back(layout->alignment);
    key.insert(key.end(), layout->shape, layout->shape + layout->rank);
    key.insert(key.end(), layout->strides, layout->strides + layout->rank);
  }
  std::shared_ptr<const sdk::NestedPlan>& plan = products_[key];
  if (!plan) {
    plan.reset(new sdk::NestedPlan(
        request, "blas.gemm", {&left, &right, &result}, {&result},
        {sdk::attribute("trans_a", op(a)), sdk::attribute("trans_b", op(b))}, own_bytes_));
    scratch_bytes_ = std::max(scratch_bytes_, plan->workspace_bytes());
  }
  add([plan, weights, a, b, out, skipped = own_bytes_](const sdk::Launch& launch) {
    const oprack_scalar scalars[] = {{weights.alpha, 0, 0}, {weights.beta, 0, 0}};
    void* sum = out.at(launch).data;
    plan->launch(launch, {a.at(launch).data, b.at(launch).data, sum}, {sum},
                 launch.workspace<char>() + skipped, scalars);
  });
}

}  // namespace oprack::blas::cuda
