// The choices of the pack's attributes, which schemas and kernels share.
#pragma once

namespace oprack::elementwise {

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
