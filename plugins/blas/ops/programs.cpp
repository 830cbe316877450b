// The kernels of scal, axpy, copy, swap and rot, for every device that runs pointwise programs.
#include "oprack/sdk/formula/subkernel.hpp"
#include "oprack/sdk/program.hpp"
#include "ops/formulas.hpp"

namespace oprack::blas {
namespace {

using sdk::Program;

constexpr sdk::DtypeSet computed = sdk::dtype_set("f32 f64 c64 c128");

// Each function gives one output, from all the inputs and scalars.
template <int inputs, int scalars, class... Function>
Program apply_each(const sdk::Arguments& arguments) {
  Program program;
  std::vector<Program::Value> values(inputs);
  for (int i = 0; i < inputs; ++i) values[i] = program.input(arguments.input(i));
  int output = 0;
  for (const oprack_subkernel* step :
       {sdk::subkernels_of<Function, computed, inputs, scalars>[values[0].dtype]...}) {
    if (!step) sdk::unsupported("it has no code for ", values[0].dtype);
    program.output(arguments.output(output++), program.apply(*step, values));
  }
  return program;
}

// The outputs are the inputs, last first.
Program reverse_operands(const sdk::Arguments& arguments) {
  Program program;
  const int count = arguments.input_count();
  for (int i = 0; i < count; ++i) program.input(arguments.input(i));
  for (int i = 0; i < count; ++i) {
    program.output(arguments.output(i), {count - 1 - i, arguments.output(i).dtype});
  }
  return program;
}

// Either output may be either input.
constexpr uint64_t both_in_place = 0b11 | 0b11 << OPRACK_MAX_OPERANDS;

OPRACK_PROGRAM_KERNEL((apply_each<1, 1, formulas::Scal>), .op = "blas.scal", .in_place_inputs = 1);
OPRACK_PROGRAM_KERNEL((apply_each<2, 1, formulas::Axpy>), .op = "blas.axpy",
                      .in_place_inputs = 0b11);
OPRACK_PROGRAM_KERNEL((apply_each<2, 2, formulas::RotatedX, formulas::RotatedY>), .op = "blas.rot",
                      .in_place_inputs = both_in_place);
OPRACK_PROGRAM_KERNEL(reverse_operands, .op = "blas.copy", .in_place_inputs = 1);
OPRACK_PROGRAM_KERNEL(reverse_operands, .op = "blas.swap", .in_place_inputs = both_in_place);

}  // namespace
}  // namespace oprack::blas
