// The positions and choices of the pack's arguments, which schemas and kernels share.
#pragma once

namespace oprack::elementwise {

enum BinaryAttribute {
  binary_modes,
  binary_op,
  binary_op_a,
  binary_op_c,
  binary_alpha,
  binary_gamma,
  binary_compute
};
enum TrinaryAttribute {
  trinary_modes,
  trinary_op_ab,
  trinary_op_abc,
  trinary_op_a,
  trinary_op_b,
  trinary_op_c,
  trinary_alpha,
  trinary_beta,
  trinary_gamma,
  trinary_compute
};
enum CastAttribute { cast_dtype };
enum AsComplexAttribute { as_complex_dtype, as_complex_scale };
enum ClampInput { clamp_x, clamp_low, clamp_high };

enum class LogicalOp { both, either, differ, invert };

enum class BinaryOp { add, sub, mul, div, max, min, pow };
inline constexpr const char* binary_choices = "add sub mul div max|maximum min|minimum pow";

// clang-format off
enum class UnaryOp {
  identity, neg, abs, conj, rcp, sqrt, exp, log, relu, sigmoid, tanh, gelu, silu,
  sin, cos, tan, sinh, cosh, asin, acos, atan, ceil, floor
};
// clang-format on
inline constexpr const char* unary_choices =
    "identity neg abs conj rcp sqrt exp log relu sigmoid tanh gelu silu "
    "sin cos tan sinh cosh asin acos atan ceil floor";

}  // namespace oprack::elementwise
