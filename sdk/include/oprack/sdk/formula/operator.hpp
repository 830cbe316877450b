// Derives an operator's schema and kernel from its formula.
#pragma once

#include "oprack/sdk/formula/subkernel.hpp"

#if defined(OPRACK_ROLE_SCHEMAS)
#include "oprack/sdk/schema.hpp"
#else
#include "oprack/sdk/program.hpp"
#endif

namespace oprack::sdk {

struct FormulaInput {
  const char* name = nullptr;
  const char* help = "";
};

// It may change between launches. It must suit the dtype: real for a real one, and whole for an
// integer one. If the output's dtype is not the inputs', it is any real number.
struct FormulaScalar {
  const char* name = nullptr;
  const char* help = "";
  const char* default_value = nullptr;  // as a user would type it; null makes it required
};

struct FormulaOptions {
  const char* summary = "";
  const char* details = nullptr;
  // As in a schema. Inputs share a dtype, but a real one may stand beside its complex one.
  const char* dtypes = "float";
  FormulaInput inputs[OPRACK_MAX_OPERANDS] = {};
  FormulaScalar scalars[OPRACK_MAX_OPERANDS] = {};
  const char* output = "the result for each element";
};

namespace detail {

template <class Argument, size_t size>
constexpr int count_named(const Argument (&arguments)[size]) {
  size_t count = 0;
  while (count < size && arguments[count].name) ++count;
  return static_cast<int>(count);
}

template <class Function, const FormulaOptions& options>
struct Formula {
  static constexpr int input_count = count_named(options.inputs);
  static constexpr int scalar_count = count_named(options.scalars);
  static_assert(input_count > 0, "a formula needs .inputs");
  static constexpr DtypeSet dtypes = dtype_set(options.dtypes);
  static constexpr bool mixes = input_count > 1 &&
                                dtypes& dtype_set("complex") && dtypes& dtype_set("float");
  static constexpr const Subkernels& subkernels =
      subkernels_of<Function, dtypes, input_count, scalar_count>;

  template <class S>
  static constexpr bool is_covered = [] {
    if constexpr (includes(dtypes, dtype_of<S>)) {
      static_assert(Applied<Function, S, input_count, scalar_count>::exists,
                    "the function does not take these .inputs and .scalars at each of .dtypes");
    }
    return true;
  }();
  static_assert(ByDtype<bool>([]<class S>(S) { return is_covered<S>; })[OPRACK_F32]);
};

#if defined(OPRACK_ROLE_SCHEMAS)

// The schema's rule for the output dtypes that the sub-kernels have.
inline const char* output_rule(const Subkernels& subkernels) {
  bool is_common = true;
  bool is_real = true;
  for (const NamedDtype& named : named_dtypes) {
    const oprack_subkernel* subkernel = subkernels[named.dtype];
    is_common &= !subkernel || subkernel->output_dtype == named.dtype;
    is_real &= !subkernel || subkernel->output_dtype == real_dtype(named.dtype);
  }
  return is_common ? "common" : is_real ? "real" : "bool";
}

template <class Function, const FormulaOptions& options>
void describe_formula(Schema& schema) {
  using This = Formula<Function, options>;
  const char* rule = output_rule(This::subkernels);
  const bool is_common = rule == std::string_view("common");
  const bool is_complex = is_common && This::dtypes & dtype_set("complex");
  schema.summary(options.summary).details(options.details);
  if (This::mixes) schema.mixes_real_and_complex();
  for (const FormulaInput& input : std::span(options.inputs, This::input_count)) {
    schema.input({.name = input.name, .help = input.help, .dtypes = options.dtypes});
  }
  for (const FormulaScalar& scalar : std::span(options.scalars, This::scalar_count)) {
    schema.attribute({.name = scalar.name,
                      .help = scalar.help,
                      .kind = is_complex ? OPRACK_KIND_COMPLEX : OPRACK_KIND_REAL,
                      .default_value = scalar.default_value,
                      .at_launch = true,
                      .like_output = is_common});
  }
  schema.output({.help = options.output, .dtype = rule});
}

#else

// By the dtype that they give. A template, so that only a pack that needs them compiles them.
template <class = void>
inline constexpr Subkernels real_to_complex{[]<class S>(S) -> const oprack_subkernel* {
  if constexpr (is_complex<S>) return &conversion_of<real_t<S>, S>;
  return nullptr;
}};

// `widenings` is null unless real inputs may stand beside complex ones.
[[gnu::noinline]] inline Program formula_program(const Arguments& arguments,
                                                 const Subkernels& subkernels,
                                                 const Subkernels* widenings) {
  Program program;
  std::vector<Program::Value> values;
  oprack_dtype common = arguments.input(0).dtype;
  for (int i = 0; i < arguments.input_count(); ++i) {
    values.push_back(program.input(arguments.input(i)));
    if (is_complex_dtype(values.back().dtype)) common = values.back().dtype;
  }
  if (!subkernels[common]) unsupported("it has no code for ", common);
  for (Program::Value& value : values) {
    if (widenings && value.dtype != common) value = program.apply(*(*widenings)[common], {value});
  }
  program.output(arguments.output(), program.apply(*subkernels[common], values));
  return program;
}

template <class Function, const FormulaOptions& options>
Program build_formula(const Arguments& arguments) {
  using This = Formula<Function, options>;
  const Subkernels* widenings = nullptr;
  if constexpr (This::mixes) widenings = &real_to_complex<Function>;
  return formula_program(arguments, This::subkernels, widenings);
}

#endif

}  // namespace detail
}  // namespace oprack::sdk

#if defined(OPRACK_ROLE_SCHEMAS)
#define OPRACK_DETAIL_DERIVE(name, Function, options)                   \
  OPRACK_OPERATOR(name, schema) {                                       \
    ::oprack::sdk::detail::describe_formula<Function, options>(schema); \
  }                                                                     \
  static_assert(true)
#else
#define OPRACK_DETAIL_DERIVE(operator_name, Function, options)                        \
  OPRACK_PROGRAM_KERNEL((::oprack::sdk::detail::build_formula<Function, options>),    \
                        .op = OPRACK_PACK_NAME "." #operator_name, .name = "formula", \
                        .in_place_inputs = ~uint64_t{0})
#endif

#define OPRACK_DETAIL_FORMULA(name, Function, ...)                                      \
  static constexpr ::oprack::sdk::FormulaOptions oprack_options_of_##name{__VA_ARGS__}; \
  OPRACK_DETAIL_DERIVE(name, Function, oprack_options_of_##name)
