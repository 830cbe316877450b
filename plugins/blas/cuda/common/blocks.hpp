// The vocabulary of blocked algorithms. Planning cuts operands into `Block`s, and records launches
// on those blocks in a `BlockSequence`.
#pragma once

#include <map>

#include "cuda/common/device_function.hpp"
#include "cuda/common/matrices.hpp"
#include "oprack/sdk/nested.hpp"
#include "oprack/sdk/sequence.hpp"

namespace oprack::blas::cuda {

// The same rows and columns of every matrix in a batch. Its address is known only at launch.
class Block {
 public:
  static Block input(const sdk::Request& request, int index, const Matrices& matrices, int64_t rows,
                     int64_t columns);
  static Block output(const sdk::Request& request, const Matrices& matrices, int64_t rows,
                      int64_t columns);
  // `count` row-major matrices with no gaps, in an array of the workspace.
  static Block array(sdk::Place place, oprack_dtype dtype, int64_t count, int64_t rows,
                     int64_t columns);

  const Matrices& matrices() const { return matrices_; }
  int64_t height() const { return rows_; }
  int64_t width() const { return columns_; }

  Block rows(Range range) const;
  Block columns(Range range) const { return transposed().rows(range).transposed(); }
  Block transposed() const;
  Block conjugated() const;
  Block upside_down() const;
  // Adds an array for a packed copy to the sequence's workspace. It copies nothing.
  Block room_for_copy(sdk::Sequence& sequence) const;

  // The layout of the stored elements, which cannot express conjugation.
  sdk::Layout layout() const;
  Matrices at(const sdk::Launch& launch) const;

 private:
  Block(sdk::Place place, int64_t alignment, const Matrices& matrices, int64_t rows,
        int64_t columns)
      : place_(place), alignment_(alignment), matrices_(matrices), rows_(rows), columns_(columns) {}

  sdk::Place place_;
  int64_t alignment_;  // of the operand or workspace, without the place's offset
  Matrices matrices_;
  int64_t rows_, columns_;
};

struct Weights {
  double alpha, beta;
};
inline constexpr Weights adds{1, 1}, subtracts{-1, 1}, replaces{1, 0};

class BlockSequence : public sdk::Sequence {
 public:
  // Adds out = alpha a b + beta out, as a nested gemm. Products with the same layouts share a plan.
  // Add all arrays first, because the gemm may use the rest of the workspace limit.
  void add_product(const sdk::Request& request, Weights weights, const Block& a, const Block& b,
                   const Block& out);

 private:
  std::map<std::vector<int64_t>, std::shared_ptr<const sdk::NestedPlan>> products_;
};

}  // namespace oprack::blas::cuda
