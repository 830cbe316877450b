// The kernels that chain several steps, or none, for every device that runs pointwise programs.
#include "oprack/sdk/program.hpp"
#include "ops/chain.hpp"
#include "ops/steps.hpp"

namespace oprack::elementwise {
namespace {

using sdk::Arguments;
using sdk::Layout;
using sdk::Program;
using Value = Program::Value;

Value apply(Program& program, const oprack_subkernel* step, const std::vector<Value>& inputs,
            int scalar = 0) {
  if (!step) sdk::unsupported("it has no code for ", inputs.front().dtype);
  return program.apply(*step, inputs, scalar);
}

Value convert(Program& program, Value value, oprack_dtype dtype) {
  if (value.dtype == dtype) return value;
  return apply(program, conversion_step(value.dtype, dtype), {value});
}

Program finish(Program& program, Value value, const Layout& output) {
  program.output(output, convert(program, value, output.dtype));
  return std::move(program);
}

// The same memory as real numbers, with a last axis for the two parts.
Layout as_parts(Layout layout) {
  for (int axis = 0; axis < layout.rank; ++axis) layout.strides[axis] *= 2;
  layout.dtype = sdk::real_dtype(layout.dtype);
  layout.shape[layout.rank] = 2;
  layout.strides[layout.rank++] = 1;
  return layout;
}

Program chain_program(const Arguments& arguments) {
  const Chain chain(arguments, arguments.output().dtype);
  Program program;
  std::vector<Value> inputs(chain.unary.size());
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = program.input(arguments.input(i));

  const auto unscaled_term = [&](int i) {
    Value term = convert(program, inputs[i], chain.compute_for(inputs[i].dtype));
    if (chain.unary[i] != UnaryOp::identity) {
      term = apply(program, unary_step(chain.unary[i], term.dtype), {term});
    }
    return convert(program, term, chain.compute);
  };
  Value result = apply(program, scale_step(chain.compute), {unscaled_term(0)});
  for (int i = 1; i < std::ssize(inputs); ++i) {
    const oprack_subkernel* join = join_step(chain.joins[i - 1], chain.compute);
    result = apply(program, join, {result, unscaled_term(i)}, i);
  }
  return finish(program, result, arguments.output());
}

// The core has already lined up the axes of a permutation.
Program copy_program(const Arguments& arguments) {
  Program program;
  return finish(program, program.input(arguments.input(0)), arguments.output());
}

Program as_complex_program(const Arguments& arguments) {
  const Layout& input = arguments.input(0);
  const Layout output = as_parts(arguments.output());
  const bool fits_f32 = input.dtype.bits <= 16 || input.dtype == OPRACK_F32;
  const oprack_dtype compute = fits_f32 && output.dtype != OPRACK_F64 ? OPRACK_F32 : OPRACK_F64;
  Program program;
  const Value parts = convert(program, program.input(input), compute);
  return finish(program, apply(program, scale_step(compute), {parts}), output);
}

Program as_real_program(const Arguments& arguments) {
  Program program;
  return finish(program, program.input(as_parts(arguments.input(0))), arguments.output());
}

OPRACK_PROGRAM_KERNEL(chain_program, .op = "elementwise.binary", .in_place_inputs = 0b11);
OPRACK_PROGRAM_KERNEL(chain_program, .op = "elementwise.trinary", .in_place_inputs = 0b111);
OPRACK_PROGRAM_KERNEL(copy_program, .op = "elementwise.permute", .in_place_inputs = 1);
OPRACK_PROGRAM_KERNEL(copy_program, .op = "elementwise.cast", .in_place_inputs = 1);
OPRACK_PROGRAM_KERNEL(as_complex_program, .op = "elementwise.as_complex");
OPRACK_PROGRAM_KERNEL(as_real_program, .op = "elementwise.as_real");

}  // namespace
}  // namespace oprack::elementwise
