// Reads and checks a pointwise program.
#include "pointwise/program.hpp"

#include <bit>

#include "oprack/sdk/growth.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::cuda {
namespace {

constexpr int most_scalars = 1 << 16;
constexpr int most_unroll = 64;

template <class... Parts>
[[noreturn]] void broken(const Parts&... parts) {
  sdk::fail(OPRACK_PACK_ERROR, "the pointwise program is not valid: ", parts...);
}

int element_size(oprack_dtype dtype) {
  const auto size = static_cast<unsigned>(sdk::size_of(dtype));
  if (!std::has_single_bit(size) || size > 16) {
    sdk::unsupported("pointwise kernels take elements of 1, 2, 4, 8 or 16 bytes, not ", dtype);
  }
  return static_cast<int>(size);
}

// A name, perhaps qualified or with template arguments, and nothing that could end the call.
bool is_function_name(std::string_view name) {
  const auto is_letter = [](char c) {
    return c == '_' || (sdk::lower_case(c) >= 'a' && sdk::lower_case(c) <= 'z');
  };
  int depth = 0;
  for (const char c : name) {
    depth += (c == '<') - (c == '>');
    const bool is_allowed = is_letter(c) || (c >= '0' && c <= '9') || c == ':' || c == '<' ||
                            c == '>' || (depth > 0 && (c == ',' || c == ' ' || c == '-'));
    if (!is_allowed || depth < 0) return false;
  }
  return depth == 0 && !name.empty() && is_letter(name.front());
}

void add_operand(Program& program, const oprack_layout* given) {
  const sdk::Layout& layout = program.operands.emplace_back(sdk::at_current_size(given));
  if (layout.rank < 0 || layout.rank > OPRACK_MAX_RANK) broken("a rank is ", layout.rank);
  const sdk::Layout& first = program.operands.front();
  if (!std::ranges::equal(sdk::shape_of(layout), sdk::shape_of(first))) {
    broken("the shapes ", sdk::shape_text(first), " and ", sdk::shape_text(layout), " differ");
  }
  if (sdk::element_count(layout) <= 0) broken("the shape is ", sdk::shape_text(layout));
}

void check_value(const Program& program, int value, oprack_dtype wanted) {
  if (value < 0 || value >= std::ssize(program.value_sizes)) {
    broken("value ", value, " is used before it is made");
  }
  if (program.value_sizes[value] != element_size(wanted)) {
    broken("value ", value, " has ", program.value_sizes[value], " bytes but is used as ", wanted);
  }
}

void add_step(Program& program, const oprack_step& given) {
  const oprack_subkernel subkernel = sdk::at_current_size(given.subkernel);
  if (!subkernel.source || !subkernel.function) {
    sdk::unsupported("step ", program.steps.size(), " has no source code for a GPU");
  }
  if (!is_function_name(subkernel.function)) {
    broken("\"", subkernel.function, "\" is not the name of a function");
  }
  const int64_t scalars_end = int64_t{given.first_scalar} + subkernel.scalar_count;
  if (given.first_scalar < 0 || subkernel.scalar_count < 0 || scalars_end > most_scalars) {
    broken("a step's scalars run from ", given.first_scalar, " to ", scalars_end);
  }

  Step step{subkernel.source, subkernel.function, {}, 0};
  for (int i = 0; i < subkernel.input_count; ++i) {
    check_value(program, given.inputs[i], subkernel.input_dtypes[i]);
    step.inputs.push_back(given.inputs[i]);
  }
  if (subkernel.scalar_count > 0) {
    step.first_scalar = given.first_scalar;
    program.scalar_count = std::max(program.scalar_count, static_cast<int>(scalars_end));
  }
  program.steps.push_back(std::move(step));
  program.value_sizes.push_back(element_size(subkernel.output_dtype));
}

}  // namespace

Program::Program(const oprack_program* given) {
  const oprack_program raw = sdk::at_current_size(given);
  if (raw.input_count < 0 || raw.output_count < 1) {
    broken("it has ", raw.input_count, " inputs and ", raw.output_count, " outputs");
  }
  input_count = raw.input_count;
  if (raw.unroll > 0) unroll = std::min(raw.unroll, most_unroll);
  starts_early = raw.flags & OPRACK_PROGRAM_STARTS_EARLY;
  for (int i = 0; i < raw.input_count; ++i) {
    add_operand(*this, raw.inputs[i]);
    value_sizes.push_back(element_size(operands.back().dtype));
  }
  for (int i = 0; i < raw.step_count; ++i) add_step(*this, sdk::at_current_size(raw.steps[i]));
  for (int i = 0; i < raw.output_count; ++i) {
    add_operand(*this, raw.outputs[i]);
    check_value(*this, raw.results[i], operands.back().dtype);
    results.push_back(raw.results[i]);
  }
}

}  // namespace oprack::cuda
