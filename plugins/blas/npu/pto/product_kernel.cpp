// The cube-core kernel of gemm. It sums products of f32 planes, one output tile at a time.
//
// Each step along k loads every plane into L1 once, and each term then passes through L0A and L0B.
// Both stages are double-buffered, so loading, staging and multiplying overlap.
#include "arguments.hpp"
#include "oprack/sdk/pto/device/cube.hpp"

namespace oprack::blas {
namespace {

using namespace sdk::pto;

class Product {
 public:
  OPRACK_CORE explicit Product(const ProductArguments& arguments) : given_(arguments) {}

  OPRACK_CORE void run(int32_t block) {
    for (int64_t tile = block; tile < given_.tiles; tile += given_.blocks) run_tile(tile);
    l1_.close();
    l0_.close();
    sums_.close();
  }

 private:
  using Core = Cube<product_side, product_depth>;

  static OPRACK_CORE Local left_in_l1(int32_t slot, int32_t plane) {
    return (slot * (most_left_planes + most_right_planes) + plane) * Core::factor_bytes;
  }
  static OPRACK_CORE Local right_in_l1(int32_t slot, int32_t plane) {
    return left_in_l1(slot, most_left_planes + plane);
  }

  OPRACK_CORE void run_tile(int64_t tile) {
    const int64_t band = tile / given_.column_tiles;
    const int64_t matrix = band / given_.row_tiles;
    const int64_t row = band % given_.row_tiles * product_side;
    const int64_t column = tile % given_.column_tiles * product_side;
    const int64_t left = offset_at(&given_.left_batch, matrix) + 4 * row * given_.k;
    const int64_t right = offset_at(&given_.right_batch, matrix) + 4 * column * given_.k;
    cube_.m = least<int64_t>(given_.m - row, product_side);
    cube_.n = least<int64_t>(given_.n - column, product_side);

    sums_.begin_fill();
    for (int64_t done = 0; done < given_.k; done += product_depth) {
      cube_.k = least<int64_t>(given_.k - done, product_depth);
      load_planes(left + 4 * done, right + 4 * done);
      multiply_terms(done == 0);
    }
    sums_.end_fill();

    sums_.begin_use();
    const int64_t corner = 4 * ((matrix * given_.m + row) * given_.n + column);
    for (int32_t sum = 0; sum < given_.sum_count; ++sum) {
      cube_.store(given_.sums[sum] + corner, given_.n, sum * Core::sum_bytes);
    }
    sums_.end_use();
  }

  OPRACK_CORE void load_planes(int64_t left, int64_t right) {
    const int32_t slot = l1_.begin_fill();
    for (int32_t plane = 0; plane < given_.left_count; ++plane) {
      cube_.load_left(left_in_l1(slot, plane), given_.left[plane] + left, given_.k);
    }
    for (int32_t plane = 0; plane < given_.right_count; ++plane) {
      cube_.load_right(right_in_l1(slot, plane), given_.right[plane] + right, given_.k);
    }
    l1_.end_fill();
  }

  OPRACK_CORE void multiply_terms(bool is_first_step) {
    const int32_t slot = l1_.begin_use();
    for (int32_t i = 0; i < given_.term_count; ++i) {
      const ProductTerm& term = given_.terms[i];
      cube_.stage(l0_.begin_fill() * Core::factor_bytes, left_in_l1(slot, term.left),
                  right_in_l1(slot, term.right));
      l0_.end_fill();
      cube_.multiply(term.sum * Core::sum_bytes, l0_.begin_use() * Core::factor_bytes,
                     !is_first_step || i >= given_.sum_count);
      l0_.end_use();
    }
    l1_.end_use();
  }

  const ProductArguments& given_;
  Core cube_;
  Ring<PIPE_MTE2, PIPE_MTE1, 2> l1_;
  Ring<PIPE_MTE1, PIPE_M, 2> l0_;
  Ring<PIPE_M, PIPE_FIX, 1> sums_;
};

OPRACK_CORE void run_block(const ProductArguments& arguments, int32_t block) {
  Product(arguments).run(block);
}

}  // namespace

OPRACK_PTO_KERNEL(oprack_plane_products, ProductArguments, run_block);

}  // namespace oprack::blas
