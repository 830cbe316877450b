// For devices that offer "pointwise/1": checks a program that a pack wrote, and copies it.
#pragma once

#include <vector>

#include "oprack/abi/pointwise.h"
#include "oprack/sdk/growth.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::sdk {

struct CheckedStep {
  oprack_subkernel subkernel;
  int32_t first_scalar;
  std::vector<int32_t> inputs;
};

// A program whose counts, value numbers, dtypes and shapes are consistent. The device must still
// check that each sub-kernel has code for it.
struct CheckedProgram {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  std::vector<CheckedStep> steps;
  std::vector<int32_t> results;
  std::vector<oprack_dtype> dtypes;  // by value
};

namespace detail {

template <class... Parts>
void require_of_program(bool holds, const Parts&... parts) {
  if (!holds) fail(OPRACK_PACK_ERROR, "the pointwise program is malformed: ", parts...);
}

inline std::vector<Layout> read_layouts(const Layout* const* given, int32_t count,
                                        const char* role) {
  require_of_program(count == 0 || (count > 0 && given), "its ", role, "s are missing");
  std::vector<Layout> layouts;
  for (int32_t i = 0; i < count; ++i) {
    require_of_program(given[i] != nullptr, role, " ", i, " is null");
    const Layout& layout = layouts.emplace_back(at_current_size(given[i]));
    require_of_program(layout.rank >= 0 && layout.rank <= OPRACK_MAX_RANK, role, " ", i,
                       " has rank ", layout.rank);
  }
  return layouts;
}

inline void check_shapes(const CheckedProgram& program) {
  const Layout& first = program.outputs.front();
  int64_t count = 1;
  for (const int64_t length : shape_of(first)) {
    require_of_program(length > 0 && !__builtin_mul_overflow(count, length, &count),
                       "it cannot loop over an extent of ", length);
  }
  for (const auto* layouts : {&program.inputs, &program.outputs}) {
    for (const Layout& layout : *layouts) {
      if (std::ranges::equal(shape_of(layout), shape_of(first))) continue;
      require_of_program(false, "one operand is ", shape_text(layout), " and another is ",
                         shape_text(first));
    }
  }
  for (const Layout& output : program.outputs) {
    for (int axis = 0; axis < output.rank; ++axis) {
      require_of_program(output.shape[axis] == 1 || output.strides[axis] != 0,
                         "an output repeats its elements along axis ", axis);
    }
  }
}

inline void check_value(const CheckedProgram& program, int32_t value, oprack_dtype wanted,
                        const char* user, int32_t index) {
  require_of_program(value >= 0 && value < std::ssize(program.dtypes), user, " ", index,
                     " takes value ", value, ", but only ", program.dtypes.size(),
                     " exist by then");
  require_of_program(program.dtypes[value] == wanted, user, " ", index, " takes ", wanted,
                     ", but value ", value, " is ", program.dtypes[value]);
}

inline void read_step(CheckedProgram& program, const oprack_step* given, int32_t index) {
  require_of_program(given != nullptr, "step ", index, " is null");
  const oprack_step step = at_current_size(given);
  require_of_program(step.subkernel != nullptr, "step ", index, " has no sub-kernel");
  const oprack_subkernel subkernel = at_current_size(step.subkernel);
  const int32_t count = subkernel.input_count;
  require_of_program(count >= 0 && count <= OPRACK_MAX_OPERANDS, "step ", index, " has ", count,
                     " inputs, and the limit is ", OPRACK_MAX_OPERANDS);
  require_of_program(count == 0 || (step.inputs && subkernel.input_dtypes), "the inputs of step ",
                     index, " are missing");
  require_of_program(step.first_scalar >= 0 && subkernel.scalar_count >= 0, "step ", index,
                     " takes ", subkernel.scalar_count, " scalars from ", step.first_scalar, " on");
  for (int32_t i = 0; i < count; ++i) {
    check_value(program, step.inputs[i], subkernel.input_dtypes[i], "step", index);
  }
  program.steps.push_back({subkernel,
                           subkernel.scalar_count > 0 ? step.first_scalar : 0,
                           {step.inputs, step.inputs + count}});
  program.dtypes.push_back(subkernel.output_dtype);
}

}  // namespace detail

inline CheckedProgram read_program(const oprack_program* given) {
  using namespace detail;
  require_of_program(given != nullptr, "it is null");
  const oprack_program raw = at_current_size(given);
  require_of_program(raw.output_count > 0 && raw.results, "it has no results");
  require_of_program(raw.step_count == 0 || (raw.step_count > 0 && raw.steps),
                     "its steps are missing");

  CheckedProgram program;
  program.inputs = read_layouts(raw.inputs, raw.input_count, "input");
  program.outputs = read_layouts(raw.outputs, raw.output_count, "output");
  check_shapes(program);
  for (const Layout& input : program.inputs) program.dtypes.push_back(input.dtype);
  for (int32_t i = 0; i < raw.step_count; ++i) read_step(program, raw.steps[i], i);
  for (int32_t i = 0; i < raw.output_count; ++i) {
    check_value(program, raw.results[i], program.outputs[i].dtype, "output", i);
  }
  program.results.assign(raw.results, raw.results + raw.output_count);
  return program;
}

}  // namespace oprack::sdk
