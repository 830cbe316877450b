// A blocked algorithm, recorded while planning as launches on blocks of its operands.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "cuda/common/device_function.hpp"
#include "cuda/common/matrices.hpp"
#include "oprack/sdk/nested.hpp"

namespace oprack::blas::cuda {

// The same rows and columns of each matrix of an operand, or of matrices in the workspace.
class Block {
 public:
  // A home is an input's index, or one of these.
  static constexpr int in_output = -1, in_workspace = -2;

  Block(const sdk::Request& request, int home, const Matrices& matrices, int64_t rows,
        int64_t columns);
  // Row-major matrices with no gaps, `offset_bytes` into the workspace.
  Block(oprack_dtype dtype, int64_t offset_bytes, int64_t count, int64_t rows, int64_t columns);

  const Matrices& matrices() const { return matrices_; }
  int64_t height() const { return rows_; }
  int64_t width() const { return columns_; }

  Block rows(Range range) const;
  Block columns(Range range) const { return transposed().rows(range).transposed(); }
  Block transposed() const;
  Block conjugated() const;
  Block upside_down() const;
  // Room for a copy, `offset_bytes` into the workspace. That then grows past it.
  Block in_workspace_at(int64_t& offset_bytes) const;

  // Of what is stored: it does not show a conjugation.
  sdk::Layout layout() const;
  Matrices at(const sdk::Launch& launch) const;

 private:
  int home_;
  int64_t alignment_;   // of the home's address
  int64_t offset_ = 0;  // from there, in bytes
  Matrices matrices_;
  int64_t rows_, columns_;
};

struct Weights {
  double alpha, beta;
};
inline constexpr Weights adds{1, 1}, subtracts{-1, 1}, replaces{1, 0};

class Sequence {
 public:
  using Step = std::function<void(const sdk::Launch&)>;

  // The workspace begins with `own_bytes`, and each step may use what follows as it likes.
  explicit Sequence(uint64_t own_bytes = 0)
      : own_bytes_(sdk::round_up(own_bytes, workspace_alignment)) {}

  void add(Step step) { steps_.push_back(std::move(step)); }
  // out = alpha a b + beta out, by gemm. Blocks of one shape share a plan.
  void add_product(const sdk::Request& request, Weights weights, const Block& a, const Block& b,
                   const Block& out);

  // Returns where the scratch space begins in the workspace, if there is room for so much.
  std::optional<uint64_t> reserve_scratch(const sdk::Request& request, uint64_t bytes);

  uint64_t workspace_bytes() const { return own_bytes_ + scratch_bytes_; }
  void launch(const sdk::Launch& launch) const {
    for (const Step& step : steps_) step(launch);
  }

 private:
  std::vector<Step> steps_;
  std::map<std::vector<int64_t>, std::shared_ptr<const sdk::NestedPlan>> products_;
  uint64_t own_bytes_;
  uint64_t scratch_bytes_ = 0;
};

}  // namespace oprack::blas::cuda
