// The elementwise pack's kernels for the NPU's vector cores, as steps that a graph can fuse.
#include "npu/plain_chain.hpp"
#include "oprack/sdk/pto/pow.hpp"
#include "oprack/sdk/pto/steps.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::elementwise {
namespace {

using sdk::Arguments;
using sdk::Program;
using namespace sdk::pto;

// Propagates NaN explicitly, because the chip's maximum and minimum do not document their
// behaviour.
Lanes extreme(Opcode opcode, Lanes x, Lanes y) {
  return select(is_ordered(x), select(is_ordered(y), x.apply(opcode, y), y), x);
}

Value negation(const Value* x) { return {-x->re, x->is_complex() ? -x->im : Lanes()}; }
Value conjugation(const Value* x) { return conj(*x); }
Value magnitude(const Value* x) { return {abs(x->re)}; }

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

// Adds the step for `wanted` if it is among the template arguments, and otherwise declines.
template <BinaryOp op, BinaryOp... others>
Program::Value among(Program& program, BinaryOp wanted, Program::Value x, Program::Value y) {
  if (wanted == op) return step<binary<op>>(program, {x, y}, x.dtype);
  if constexpr (sizeof...(others) > 0) return among<others...>(program, wanted, x, y);
  const std::string_view names = sdk::words(binary_choices)[static_cast<size_t>(wanted)];
  sdk::unsupported("it has no ", names.substr(0, names.find('|')), " in ", x.dtype);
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
  const Chain chain = plain_chain(arguments);
  Program program;
  for (int i = 0; i < arguments.input_count(); ++i) program.input(arguments.input(i));
  const auto term = [&](int i) {
    const Program::Value x = converted(program, {i, arguments.input(i).dtype}, chain.compute);
    return step<scale, 1>(program, {x}, chain.compute, i);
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
TILE_KERNEL("neg", (unary_program<negation, true>), "*");
TILE_KERNEL("conj", (unary_program<conjugation, true>), "*");
TILE_KERNEL("abs", unary_program<magnitude>, "*");
TILE_KERNEL("binary", chained, "*");
TILE_KERNEL("trinary", chained, "*");
TILE_KERNEL("permute", copy_or_cast, "*");
TILE_KERNEL("cast", copy_or_cast, "*");

}  // namespace
}  // namespace oprack::elementwise
