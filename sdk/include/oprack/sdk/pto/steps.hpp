// Defines sub-kernels for the NPU's "pointwise/1", which runs a program as one vector-core kernel.
//
// On the NPU a sub-kernel's `source` is `tile_language`. The driver calls its `tile` function while
// planning, with a Value for each input and for the output, to record the step's instructions.
#pragma once

#include <array>

#include "oprack/sdk/program.hpp"
#include "oprack/sdk/pto/lanes.hpp"

namespace oprack::sdk::pto {

inline constexpr char tile_language[] = "pto-lanes/1";

// The result must be complex exactly if the step's output is. The driver rounds it to that dtype.
using Formula = Value (*)(const Value* inputs);

namespace detail {

inline constexpr oprack_dtype step_dtypes[] = {OPRACK_F16, OPRACK_F32, OPRACK_C32, OPRACK_C64,
                                               OPRACK_BOOL};
inline constexpr size_t step_dtype_count = std::size(step_dtypes);
inline constexpr int32_t most_step_inputs = 2;

inline size_t position_of(oprack_dtype dtype) {
  const size_t position = std::ranges::find(step_dtypes, dtype) - step_dtypes;
  if (position == step_dtype_count) unsupported("it has no code for ", dtype);
  return position;
}

inline constexpr auto repeated_step_dtypes = [] {
  std::array<std::array<oprack_dtype, most_step_inputs>, step_dtype_count> lists{};
  for (size_t i = 0; i < step_dtype_count; ++i) lists[i].fill(step_dtypes[i]);
  return lists;
}();

template <Formula formula>
void record_step(const void* const* inputs, void* output, const oprack_scalar* /*scalars*/,
                 int64_t input_count) {
  Value values[most_step_inputs];
  for (int64_t i = 0; i < input_count; ++i) values[i] = *static_cast<const Value*>(inputs[i]);
  *static_cast<Value*>(output) = formula(values);
}

// Indexed by the input dtype, and then by the output dtype.
template <Formula formula, int32_t input_count, int32_t scalar_count>
inline constexpr auto steps_of = [] {
  std::array<oprack_subkernel, step_dtype_count * step_dtype_count> steps{};
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i] = {sizeof(oprack_subkernel),
                input_count,
                scalar_count,
                step_dtypes[i % step_dtype_count],
                repeated_step_dtypes[i / step_dtype_count].data(),
                record_step<formula>,
                tile_language,
                nullptr};
  }
  return steps;
}();

inline Value same(const Value* x) { return x[0]; }
inline Value with_imaginary_zero(const Value* x) { return {x->re, x->re.constant(0)}; }

}  // namespace detail

// Adds a step whose inputs share a dtype. Declines all but bool, f16, f32, c32 and c64.
template <Formula formula, int32_t scalar_count = 0, size_t input_count>
Program::Value step(Program& program, const Program::Value (&inputs)[input_count],
                    oprack_dtype output, int32_t first_scalar = 0) {
  using namespace detail;
  static_assert(input_count <= most_step_inputs);
  const size_t position = position_of(inputs[0].dtype) * step_dtype_count + position_of(output);
  return program.apply(
      steps_of<formula, input_count, scalar_count>[position], { inputs, inputs + input_count },
      first_scalar);
}

// Declines a conversion that would drop an imaginary part, or make a bool.
inline Program::Value converted(Program& program, Program::Value x, oprack_dtype dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == OPRACK_BOOL || (is_complex_dtype(x.dtype) && !is_complex_dtype(dtype))) {
    unsupported("it does not convert ", x.dtype, " to ", dtype);
  }
  return is_complex_dtype(x.dtype) == is_complex_dtype(dtype)
             ? step<detail::same>(program, {x}, dtype)
             : step<detail::with_imaginary_zero>(program, {x}, dtype);
}

// The program of an operator whose result has the dtype of its one input. It takes f16 and f32, and
// also c32 and c64 if `takes_complex`.
template <Formula formula, bool takes_complex = false>
Program unary_program(const Arguments& arguments) {
  const oprack_dtype dtype = arguments.input(0).dtype;
  if (!is_float_dtype(takes_complex ? real_dtype(dtype) : dtype)) {
    unsupported("it has no code for ", dtype);
  }
  Program program;
  const Program::Value x = program.input(arguments.input(0));
  program.output(arguments.output(), step<formula>(program, {x}, dtype));
  return program;
}

}  // namespace oprack::sdk::pto
