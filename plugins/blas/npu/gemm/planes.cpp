// Builds real and complex matrix products from aclnnBatchMatMul.
#include "npu/gemm/planes.hpp"

#include <optional>

namespace oprack::blas {
namespace {

using namespace sdk;
using namespace sdk::ascend;

Array as_batch(const Array& x) {
  return reshaped(x, {element_count(x, 2), extent(x, -2), extent(x, -1)});
}

void multiply_real(Queue& queue, const Array& out, const Array& a, const Array& b) {
  constexpr int8_t keep_f32_precision = 0;
  queue.call("BatchMatMul", as_batch(a), as_batch(b), as_batch(out), keep_f32_precision);
}

struct Planes {
  Array re;
  std::optional<Array> im;

  Planes(Queue& queue, const Factor& factor)
      : re(load(queue, real_part(factor.values), OPRACK_F32)) {
    if (!is_complex_dtype(factor.values.dtype)) return;
    im = load(queue, imaginary_part(factor.values), OPRACK_F32);
    if (factor.conjugated) im = queue.map("Neg", *im);
  }
};

}  // namespace

void multiply_by_planes(Queue& queue, const Array& out, const Factor& left, const Factor& right) {
  const Planes a(queue, left);
  const Planes b(queue, right);
  if (!is_complex_dtype(out.dtype)) return multiply_real(queue, out, a.re, b.re);
  const Array re = queue.temporary(OPRACK_F32, out);
  const Array im = queue.temporary(OPRACK_F32, out);
  multiply_real(queue, re, a.re, b.re);
  if (!a.im && !b.im) return convert(queue, out, re);
  multiply_real(queue, im, a.im.value_or(a.re), a.im ? b.re : *b.im);
  if (a.im && b.im) {
    const Array term = queue.temporary(re);
    multiply_real(queue, term, *a.im, *b.im);
    subtract(queue, re, re, term);
    multiply_real(queue, term, a.re, *b.im);
    add(queue, im, im, term);
  }
  queue.call("Complex", re, im, out);
}

}  // namespace oprack::blas
