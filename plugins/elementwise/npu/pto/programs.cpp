// The elementwise pack's kernels for the NPU's vector cores, as steps that a graph can fuse.
#include "oprack/sdk/pto/pow.hpp"
#include "oprack/sdk/pto/steps.hpp"
#include "oprack/sdk/text.hpp"
#include "ops/chain.hpp"

namespace oprack::elementwise {
namespace {

using sdk::Arguments;
using sdk::Program;
using namespace sdk::pto;

Lanes reciprocal(Lanes x) { return x.constant(1) / x; }

// Every f32 from 2^23 up is an integer already. Copying the sign bit preserves -0.
Lanes floor(Lanes x) {
  const Lanes whole = x.apply(Opcode::floor_to_integer).apply(Opcode::from_integer);
  return select(abs(x) < 0x1p23F, whole | (x & x.bits(INT32_MIN)), x);
}

// Propagates NaN explicitly, because the chip's maximum and minimum do not document their
// behaviour.
Lanes extreme(Opcode opcode, Lanes x, Lanes y) {
  return select(is_ordered(x), select(is_ordered(y), x.apply(opcode, y), y), x);
}

template <UnaryOp op>
Value unary(const Value* inputs) {
  const Lanes x = inputs->re;
  switch (op) {
    case UnaryOp::neg:
      return {-x, inputs->is_complex() ? -inputs->im : Lanes()};
    case UnaryOp::conj:
      return conj(*inputs);
    case UnaryOp::abs:
      return {abs(x)};
    case UnaryOp::rcp:
      return {reciprocal(x)};
    case UnaryOp::sqrt:
      return {sqrt(x)};
    case UnaryOp::exp:
      return {exp(x)};
    case UnaryOp::log:
      return {log(x)};
    case UnaryOp::relu:
      return {select(x <= 0, 0, x)};
    case UnaryOp::sigmoid:
      return {reciprocal(exp(-x) + 1.0F)};
    case UnaryOp::ceil:
      return {-floor(-x)};
    case UnaryOp::floor:
      return {floor(x)};
    default:
      return *inputs;
  }
}

template <BinaryOp op>
Value binary(const Value* x) {
  switch (op) {
    case BinaryOp::add:
      return x[0] + x[1];
    case BinaryOp::sub:
      return x[0] - x[1];
    case BinaryOp::mul:
      return x[0] * x[1];
    case BinaryOp::div:
      return {x[0].re / x[1].re};
    case BinaryOp::max:
      return {extreme(Opcode::larger, x[0].re, x[1].re)};
    case BinaryOp::min:
      return {extreme(Opcode::smaller, x[0].re, x[1].re)};
    default:
      return {pow(x[0].re, x[1].re, false)};
  }
}

Value scale(const Value* x) { return scaled(*x, 0); }

[[noreturn]] void decline(const char* choices, int choice, oprack_dtype dtype) {
  const std::string_view names = sdk::words(choices)[choice];
  sdk::unsupported("it has no ", names.substr(0, names.find('|')), " in ", dtype);
}

// Adds the step for `wanted` if it is among the template arguments, and otherwise declines.
template <UnaryOp op, UnaryOp... others>
Program::Value among(Program& program, UnaryOp wanted, Program::Value x) {
  if (wanted == op) return step<unary<op>>(program, {x}, x.dtype);
  if constexpr (sizeof...(others) > 0) return among<others...>(program, wanted, x);
  decline(unary_choices, static_cast<int>(wanted), x.dtype);
}

template <BinaryOp op, BinaryOp... others>
Program::Value among(Program& program, BinaryOp wanted, Program::Value x, Program::Value y) {
  if (wanted == op) return step<binary<op>>(program, {x, y}, x.dtype);
  if constexpr (sizeof...(others) > 0) return among<others...>(program, wanted, x, y);
  decline(binary_choices, static_cast<int>(wanted), x.dtype);
}

Program::Value apply(Program& program, UnaryOp op, Program::Value x) {
  using enum UnaryOp;
  if (op == identity) return x;
  if (sdk::is_complex_dtype(x.dtype)) return among<neg, conj>(program, op, x);
  return among<neg, conj, abs, rcp, sqrt, exp, log, relu, sigmoid, ceil, floor>(program, op, x);
}

Program::Value join(Program& program, BinaryOp op, Program::Value x, Program::Value y) {
  using enum BinaryOp;
  if (x.dtype == OPRACK_BOOL) sdk::unsupported("it has no code for bool");
  if (sdk::is_complex_dtype(x.dtype)) return among<add, sub, mul>(program, op, x, y);
  return among<add, sub, mul, div, max, min, pow>(program, op, x, y);
}

template <BinaryOp op>
Program arithmetic(const Arguments& arguments) {
  const oprack_dtype dtype = arguments.output().dtype;
  Program program;
  const Program::Value x = program.input(arguments.input(0));
  const Program::Value y = program.input(arguments.input(1));
  program.output(arguments.output(),
                 join(program, op, converted(program, x, dtype), converted(program, y, dtype)));
  return program;
}

// The core has already lined up the axes by their mode labels.
Program chained(const Arguments& arguments) {
  const Chain chain(arguments, arguments.output().dtype);
  Program program;
  for (int i = 0; i < arguments.input_count(); ++i) program.input(arguments.input(i));
  const auto term = [&](int i) {
    const oprack_dtype dtype = arguments.input(i).dtype;
    const Program::Value x = converted(program, {i, dtype}, chain.compute_for(dtype));
    const Program::Value y = converted(program, apply(program, chain.unary[i], x), chain.compute);
    return step<scale, 1>(program, {y}, chain.compute, i);
  };
  Program::Value result = term(0);
  for (int i = 1; i < arguments.input_count(); ++i) {
    result = join(program, chain.joins[i - 1], result, term(i));
  }
  program.output(arguments.output(), converted(program, result, arguments.output().dtype));
  return program;
}

Program copy_or_cast(const Arguments& arguments) {
  Program program;
  const Program::Value x = program.input(arguments.input(0));
  program.output(arguments.output(), converted(program, x, arguments.output().dtype));
  return program;
}

#define TILE_KERNEL(op_name, build, overwritable)                             \
  OPRACK_PROGRAM_KERNEL(build, .op = "elementwise." op_name, .name = "tiles", \
                        .in_place = overwritable, .flags = 0)

TILE_KERNEL("add", arithmetic<BinaryOp::add>, "*");
TILE_KERNEL("sub", arithmetic<BinaryOp::sub>, "*");
TILE_KERNEL("mul", arithmetic<BinaryOp::mul>, "*");
TILE_KERNEL("div", arithmetic<BinaryOp::div>, "*");
TILE_KERNEL("maximum", arithmetic<BinaryOp::max>, "*");
TILE_KERNEL("minimum", arithmetic<BinaryOp::min>, "*");
TILE_KERNEL("binary", chained, "*");
TILE_KERNEL("trinary", chained, "*");
TILE_KERNEL("permute", copy_or_cast, "*");
TILE_KERNEL("cast", copy_or_cast, "*");

}  // namespace
}  // namespace oprack::elementwise
