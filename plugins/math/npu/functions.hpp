// Builds the functions that CANN lacks, or lacks in f64, from the operators that it has.
#pragma once

#include <cfloat>
#include <numbers>

#include "oprack/sdk/ascend.hpp"
#include "oprack/sdk/element.hpp"

namespace oprack::math::npu {

using namespace sdk;
using namespace sdk::ascend;

inline bool is_inexact(const Array& x) { return is_float_dtype(real_dtype(x.dtype)); }

// Only the rounding functions take integers, and they return them unchanged.
inline void apply_to_inexact(Queue& queue, const char* name, const Array& out, const Array& x) {
  if (!is_inexact(x)) return copy(queue, out, x);
  queue.call(name, x, out);
}

inline void angle_of(Queue& queue, const Array& out, const Arrays& inputs) {
  queue.call("Atan2", inputs[0], inputs[1], out);
}

inline void power_of_two(Queue& queue, const Array& out, const Arrays& x) {
  power(queue, out, queue.constant(out.dtype, whole(2)), x[0]);
}

inline void inverse_root(Queue& queue, const Array& out, const Arrays& x) {
  const Array root = queue.map("Sqrt", x[0]);
  true_divide(queue, out, queue.constant(out.dtype, whole(1)), root);
}

// aclnnLog10 takes no f64. A scaled natural logarithm is inexact at some powers of 10, so those
// inputs are detected and given their exact result.
inline void decimal_logarithm(Queue& queue, const Array& out, const Arrays& inputs) {
  const Array& x = inputs[0];
  if (x.dtype == OPRACK_F32) return queue.call("Log10", x, out);
  const Array scaled = queue.map("Log", x);
  scale(queue, scaled, scaled, number(std::numbers::log10e));
  const Array digits = queue.map("Abs", queue.map("Round", scaled));
  const Array nearest = queue.temporary(x);
  power(queue, nearest, queue.constant(x.dtype, whole(10)), digits);
  select(queue, out, matches(queue, nearest, x), digits, scaled);
}

// One Newton step corrects for the rounding of 1/3. The step gives NaN for 0 and infinity, which
// therefore keep the first estimate.
inline Array cube_root(Queue& queue, const Array& x) {
  const Array size = queue.map("Abs", x);
  const Array root = queue.temporary(x);
  power(queue, root, size, queue.constant(x.dtype, number(1.0 / 3)));
  const Array better = product_of(queue, root, root);
  queue.call("Div", size, better, better);
  subtract(queue, better, better, root);
  scale(queue, better, better, number(1.0 / 3));
  add(queue, better, better, root);
  select(queue, root, at_least(queue, better, better), better, root);
  return with_sign_of(queue, root, x);
}

inline Array truncated(Queue& queue, const Array& x) {
  if (!is_inexact(x)) return x;
  return with_sign_of(queue, queue.map("Floor", queue.map("Abs", x)), x);
}

inline void sign_of(Queue& queue, const Array& out, const Arrays& inputs) {
  const Array& x = inputs[0];
  const Array one = queue.constant(x.dtype, whole(1));
  if (is_inexact(x)) {
    const Array unit = queue.map("Ceil", queue.map("Minimum", queue.map("Abs", x), one));
    const Array right = at_least(queue, x, queue.constant(x.dtype, whole(0)));
    return select(queue, out, right, unit, negated(queue, unit));
  }
  minimum(queue, out, x, one);
  if (x.dtype.code == OPRACK_CODE_INT) maximum(queue, out, out, queue.constant(x.dtype, whole(-1)));
}

class NanToNum : public PointwiseKernel {
 public:
  explicit NanToNum(const Request& request)
      : PointwiseKernel(request, [part = real_dtype(request.output().dtype)](
                                     Queue& queue, const Array& out, const Arrays& x) {
          if (!is_inexact(out)) return copy(queue, out, x[0]);
          if (!is_complex_dtype(out.dtype)) return replace(queue, out, x[0], part);
          replace(queue, pairs(out), pairs(x[0]), part);
        }) {}

 private:
  // Rounds a value to the dtype `part`, saturating so that a finite value stays finite.
  static double stored(double value, oprack_dtype part) {
    const double largest = part == OPRACK_F16    ? 0x1.ffcp15
                           : part == OPRACK_BF16 ? 0x1.fep127
                           : part == OPRACK_F32  ? FLT_MAX
                                                 : DBL_MAX;
    if (std::isfinite(value)) value = std::clamp(value, -largest, largest);
    return with_element_type<f16, bf16, f32, f64>(
        part, [&]<class T>(T) { return element_cast<double>(element_cast<T>(value)); });
  }

  static void replace(Queue& queue, const Array& out, const Array& x, oprack_dtype part) {
    const auto replacement = [&](int index) {
      return queue.constant(x.dtype, number(stored(queue.scalar(index).real, part)));
    };
    const Array ordered = at_least(queue, x, x);
    const Array above = at_least(queue, x, queue.constant(x.dtype, number(HUGE_VAL)));
    const Array below = at_least(queue, queue.constant(x.dtype, number(-HUGE_VAL)), x);
    select(queue, out, ordered, x, replacement(0));
    select(queue, out, above, replacement(1), out);
    select(queue, out, below, replacement(2), out);
  }
};

}  // namespace oprack::math::npu
