// The kernels of scal, axpy, copy, swap and rot, for every device that runs pointwise programs.
#include "oprack/sdk/formula/subkernel.hpp"
#include "oprack/sdk/program.hpp"
#include "ops/formulas.hpp"

#if !defined(OPRACK_ROLE_SOURCE)
#include "cpu/vector/scaling.hpp"
#endif

namespace oprack::blas {
namespace {

using sdk::Program;

template <class Function, class S, int inputs, int scalars>
constexpr oprack_subkernel step_of = [] {
  oprack_subkernel step = sdk::subkernel_of<Function, S, inputs, scalars>;
#if !defined(OPRACK_ROLE_SOURCE)
  constexpr bool adds = std::is_same_v<Function, formulas::Axpy>;
  if constexpr (adds || std::is_same_v<Function, formulas::Scal>) {
    step.tile = scale_tile<S, adds>;
  }
#endif
  return step;
}();

// Each function gives one output, from all the inputs and scalars.
template <int inputs, int scalars, class... Function>
Program apply_each(const sdk::Arguments& arguments) {
  Program program;
  std::vector<Program::Value> values(inputs);
  for (int i = 0; i < inputs; ++i) values[i] = program.input(arguments.input(i));
  sdk::with_element_type<sdk::f32, sdk::f64, sdk::c64, sdk::c128>(values[0].dtype, [&]<class S>(S) {
    int output = 0;
    for (const oprack_subkernel* step : {&step_of<Function, S, inputs, scalars>...}) {
      program.output(arguments.output(output++), program.apply(*step, values));
    }
  });
  return program;
}

// The outputs are the inputs in reverse order, which is copy for one input and swap for two.
Program reverse_operands(const sdk::Arguments& arguments) {
  Program program;
  const int count = arguments.input_count();
  for (int i = 0; i < count; ++i) program.input(arguments.input(i));
  for (int i = 0; i < count; ++i) {
    program.output(arguments.output(i), {count - 1 - i, arguments.output(i).dtype});
  }
  return program;
}

OPRACK_PROGRAM_KERNEL((apply_each<1, 1, formulas::Scal>), .op = "blas.scal", .in_place = "*");
OPRACK_PROGRAM_KERNEL((apply_each<2, 1, formulas::Axpy>), .op = "blas.axpy", .in_place = "*");
OPRACK_PROGRAM_KERNEL((apply_each<2, 2, formulas::RotatedX, formulas::RotatedY>), .op = "blas.rot",
                      .in_place = "*");
OPRACK_PROGRAM_KERNEL(reverse_operands, .op = "blas.copy", .in_place = "*");
OPRACK_PROGRAM_KERNEL(reverse_operands, .op = "blas.swap", .in_place = "*");

}  // namespace
}  // namespace oprack::blas
