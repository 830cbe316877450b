// Makes sample calls of any operator from its schema alone.
//
// A table of variations gives the sizes, layouts and values. A schema does not state every rule, so
// each drawn call is planned on the CPU, and a call or an optional attribute that the operator
// refuses is dropped.
#include "call/samples.hpp"

#include <charconv>

#include "judge/host_values.hpp"
#include "oprack/sdk/dtype_list.hpp"
#include "oprack/sdk/layout.hpp"
#include "terminal/output.hpp"

namespace oprack::runner {
namespace {

// `dominant` gives square matrices a large diagonal. They are then well conditioned, and either
// triangle stands for a positive definite matrix.
enum class Values { random, dominant, zeros, special };

// Kernels specialise by size and layout, so several calls are needed to reach every path. The
// extents are odd, to leave a tail after every vector and tile.
struct Variation {
  int64_t core_extent;
  int64_t batch;    // of an operator with core axes; 0 for no batch axis
  int64_t loop[2];  // of an elementwise one
  // If this is above 0, optional inputs and attributes are given, and each enum takes this choice.
  size_t choice = 0;
  int fortran_input = -1;
  int64_t thin_extent = 0;  // if set, of the first input's first free axis
  Values values = Values::random;
  bool has_real_factors = false;  // even for a complex dtype

  bool sets_arguments() const { return choice > 0; }
};

constexpr Variation usual_variations[] = {
    {.core_extent = 5, .batch = 19, .loop = {3, 37}},
    {.core_extent = 23, .batch = 3, .loop = {5, 211}, .choice = 2},
    {.core_extent = 37, .batch = 0, .loop = {1, 1029}},
    {.core_extent = 45, .batch = 0, .loop = {33, 2}, .fortran_input = 1, .thin_extent = 2},
    {.core_extent = 71, .batch = 2, .loop = {67, 131}, .fortran_input = 0},
    {.core_extent = 131, .batch = 0, .loop = {7, 13}, .choice = 1},
    {.core_extent = 67, .batch = 0, .loop = {1, 1}, .fortran_input = 1, .thin_extent = 1}};

// Only these dtypes try every choice of an enum, since each choice may be compiled at run time.
constexpr Dtype dtypes_for_every_choice[] = {OPRACK_I32, OPRACK_F32, OPRACK_C64};

constexpr std::string_view complex_factor = "1.5-0.5j";

bool is_required(const oprack_attribute& attribute) {
  return !attribute.default_value && !(attribute.flags & OPRACK_ARGUMENT_OPTIONAL);
}

// Whether the attribute gives the call its dtype, because the operator has no inputs.
bool sets_dtype(const oprack_schema& schema, const oprack_attribute& attribute) {
  return schema.input_count == 0 && attribute.kind == OPRACK_KIND_DTYPE;
}

// The values to try for an enum or a required dtype.
std::vector<std::string_view> choices_of(const oprack_attribute& attribute) {
  std::vector<std::string_view> choices;
  for (const std::string_view aliases : sdk::words(sdk::or_empty(attribute.choices))) {
    choices.push_back(sdk::split(aliases, '|').front());
  }
  if (attribute.kind == OPRACK_KIND_DTYPE && is_required(attribute)) {
    choices = {"f32", "f16", "i16"};  // most samples take one of the first three
    for (const sdk::NamedDtype& named : sdk::named_dtypes) {
      if (!sdk::contains(choices, named.name)) choices.emplace_back(named.name);
    }
  }
  return choices;
}

std::vector<Variation> variations_for(const oprack_schema& schema, Dtype dtype) {
  std::vector<Variation> all;
  // The data error comes first, so that the other calls show that the device works after one.
  if (schema.data_error) all.emplace_back(usual_variations[0]).values = Values::zeros;
  all.insert(all.end(), std::begin(usual_variations), std::end(usual_variations));
  if (std::ranges::any_of(items(schema.inputs, schema.input_count), is_square)) {
    for (const Variation& usual : usual_variations)
      all.emplace_back(usual).values = Values::dominant;
  }

  // Sums and complex products of infinities depend on their order, so they have no one right value.
  const auto is_elementwise = [](const oprack_operand* in) { return in->axes && *in->axes == 0; };
  if (std::ranges::all_of(items(schema.inputs, schema.input_count), is_elementwise) &&
      !sdk::is_complex_dtype(dtype)) {
    all.emplace_back(usual_variations[0]).values = Values::special;
  }

  size_t most_choices = 0;
  bool has_factor = false;
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    most_choices = std::max(most_choices, choices_of(*attribute).size());
    has_factor |= attribute->kind == OPRACK_KIND_COMPLEX;
  }
  // A kernel may have a faster path for a real factor.
  if (has_factor && sdk::is_complex_dtype(dtype)) {
    all.emplace_back(usual_variations[1]).has_real_factors = true;
  }
  // The usual variations cover the first three choices.
  for (size_t choice = 3; choice < most_choices; ++choice) {
    if (sdk::contains(dtypes_for_every_choice, dtype)) {
      all.emplace_back(usual_variations[0]).choice = choice;
    }
  }
  return all;
}

std::optional<int64_t> fixed_extent(std::string_view axis) {
  int64_t extent = 0;
  if (std::from_chars(axis.data(), axis.data() + axis.size(), extent).ec != std::errc()) return {};
  return extent;
}

// All free axes get the same extent, which satisfies any rule that ties two of them together.
std::vector<int64_t> sample_shape(const oprack_schema& schema, const oprack_operand& input,
                                  const Variation& variation) {
  const auto has_free_axis = [](const oprack_operand* operand) {
    return std::ranges::any_of(sdk::words(sdk::or_empty(operand->axes), ','),
                               [](std::string_view axis) { return !fixed_extent(axis); });
  };
  std::vector<int64_t> shape(std::begin(variation.loop), std::end(variation.loop));
  if (std::ranges::any_of(items(schema.inputs, schema.input_count), has_free_axis)) {
    shape.assign(variation.batch > 0 ? 1 : 0, variation.batch);
  }
  const bool is_thin = variation.thin_extent > 0 && &input == schema.inputs[0];
  int64_t free_extent = is_thin ? variation.thin_extent : variation.core_extent;
  for (const std::string_view axis : sdk::words(sdk::or_empty(input.axes), ',')) {
    const std::optional<int64_t> fixed = fixed_extent(axis);
    shape.push_back(fixed ? *fixed : std::exchange(free_extent, variation.core_extent));
  }
  return shape;
}

std::vector<std::string> special_numbers(Dtype dtype) {
  if (is_inexact(dtype)) {
    const char* subnormal = dtype == OPRACK_F16 ? "1e-6" : dtype == OPRACK_F64 ? "1e-310" : "1e-39";
    return {"0", "-0", "1", "-1", "2", "-0.5", "inf", "-inf", "nan", subnormal};
  }
  if (dtype == OPRACK_BOOL) return {"0", "1"};
  const uint64_t ones = UINT64_MAX >> (64 - dtype.bits);
  const std::string half = std::to_string(ones / 2);
  if (dtype.code != OPRACK_CODE_INT) return {"0", "1", half, std::to_string(ones)};
  return {"0", "1", "-1", "2", half, sdk::concat("-", ones / 2 + 1)};
}

// A square matrix of special numbers, arranged so that the first input and any other form every
// pair.
std::string special_text(Dtype dtype, size_t input) {
  const std::vector<std::string> numbers = special_numbers(dtype);
  std::vector<std::string> rows;
  rows.reserve(numbers.size());
  for (const std::string& number : numbers) {
    rows.push_back(sdk::join(input == 0 ? std::vector(numbers.size(), number) : numbers));
  }
  return sdk::concat("[[", sdk::join(rows, "],["), "]]:", dtype);
}

std::string sample_text(const oprack_schema& schema, size_t input, Dtype dtype,
                        const Variation& variation) {
  if (variation.values == Values::special) return special_text(dtype, input);
  const std::vector<int64_t> shape = sample_shape(schema, *schema.inputs[input], variation);
  const std::string type =
      sdk::concat(dtype, ":", shape.empty() ? "scalar" : sdk::shape_text(shape));
  if (variation.values == Values::zeros) return "zeros:" + type;
  std::string range;
  if (is_inexact(dtype)) range = ":low=-2:high=2";
  if (dtype.code == OPRACK_CODE_INT) range = ":low=-9:high=10";
  if (variation.values == Values::dominant && is_square(schema.inputs[input]) &&
      is_inexact(dtype)) {
    const double reach = 0.25 / static_cast<double>(shape.back());
    range = sdk::concat(":low=", -reach, ":high=", reach, ":diag=2");
  }
  return sdk::concat("rand:", type, range,
                     std::cmp_equal(input, variation.fortran_input) ? ":order=F" : "");
}

// Empty if the kind gives no clue to a valid value.
std::string sample_value(const Call& call, const oprack_attribute& attribute, Dtype dtype,
                         const Variation& variation) {
  switch (attribute.kind) {
    case OPRACK_KIND_INTEGER:
      // With no input to give a size, this must be it.
      return std::to_string(call.inputs.empty() ? variation.core_extent : 3);
    case OPRACK_KIND_REAL:
    case OPRACK_KIND_COMPLEX:
      if (attribute.kind == OPRACK_KIND_COMPLEX && sdk::is_complex_dtype(dtype) &&
          !variation.has_real_factors) {
        return std::string(complex_factor);
      }
      if (dtype == OPRACK_BOOL) return "1";
      return is_inexact(dtype) && variation.sets_arguments() ? "1.5" : "3";
    case OPRACK_KIND_ENUM:
    case OPRACK_KIND_DTYPE: {
      if (sets_dtype(*call.schema, attribute)) return to_text(dtype);
      const std::vector<std::string_view> choices = choices_of(attribute);
      return std::string(choices.empty() ? "" : choices[variation.choice % choices.size()]);
    }
    case OPRACK_KIND_MODES: {
      const std::vector<std::string_view> labels(call.inputs.size(), "ab");
      // An operator that does not line its inputs up by their labels may drop some.
      const bool drops = !(call.schema->flags & OPRACK_SCHEMA_ALIGNS_BY_MODES);
      const char* const kept[] = {drops ? ":" : ":ab", drops ? ":a" : ":ba", drops ? ":b" : ":ba",
                                  ":ba"};
      return sdk::join(labels, ",") + kept[std::min<size_t>(variation.choice, 3)];
    }
    default:
      return {};
  }
}

// Whether the operator accepts the call, whether or not a kernel takes it.
template <class Attempt>
bool is_accepted(const Attempt& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    return error.status() != OPRACK_INVALID_ARGUMENT && error.status() != OPRACK_INVALID_DTYPE;
  }
  return true;
}

std::optional<Call> draw_call(const Runtime& runtime, const std::string& op, Dtype dtype,
                              uint64_t seed, const Variation& variation) {
  const oprack_schema& schema = runtime.schema(op.c_str());
  Call call{op, &schema, std::vector<Tensor>(schema.input_count), {}};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const oprack_operand& input = *schema.inputs[i];
    if ((input.flags & OPRACK_ARGUMENT_OPTIONAL) && !variation.sets_arguments()) continue;
    const std::vector<Dtype> accepted = accepted_dtypes(input);
    if (accepted.empty()) return std::nullopt;
    const std::string text = sample_text(
        schema, i, sdk::contains(accepted, dtype) ? dtype : accepted.front(), variation);
    call.inputs[i] = parse_tensor(runtime.device(), text, {.seed = seed, .sequence = i});
  }

  std::map<std::string, std::string> extras;
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    const std::string value = sample_value(call, *attribute, dtype, variation);
    const bool is_always_set = is_required(*attribute) || sets_dtype(schema, *attribute);
    if (!value.empty()) (is_always_set ? call.attributes : extras)[attribute->name] = value;
  }
  const auto plan = [&] { plan_call(runtime, call, runtime.device()); };
  if (!is_accepted(plan)) return std::nullopt;
  if (!variation.sets_arguments()) return call;
  for (const auto& extra : extras) {
    call.attributes.insert(extra);
    if (!is_accepted(plan)) call.attributes.erase(extra.first);
  }
  return call;
}

// Planning does not show whether a launch accepts a complex factor. So such a call is run, and is
// drawn again with real factors if the launch refuses it.
std::optional<Call> sample_call(const Runtime& runtime, const std::string& op, Dtype dtype,
                                uint64_t seed, Variation variation) {
  std::optional<Call> call = draw_call(runtime, op, dtype, seed, variation);
  const auto is_complex = [](const auto& attribute) { return attribute.second == complex_factor; };
  if (!call || std::ranges::none_of(call->attributes, is_complex) ||
      is_accepted([&] { PreparedCall(runtime, *call, runtime.device()).run(); })) {
    return call;
  }
  variation.has_real_factors = true;
  return draw_call(runtime, op, dtype, seed, variation);
}

}  // namespace

std::vector<Dtype> accepted_dtypes(const oprack_operand& input) {
  const auto listed = sdk::words(input.dtypes ? input.dtypes : "any");
  std::vector<Dtype> dtypes;
  for (const sdk::NamedDtype& named : sdk::named_dtypes) {
    const auto covers = [&](std::string_view word) { return sdk::covers(word, named); };
    if (std::ranges::any_of(listed, covers)) dtypes.push_back(named.dtype);
  }
  return dtypes;
}

std::vector<Dtype> sample_dtypes(const oprack_schema& schema) {
  std::vector<Dtype> most;
  const auto consider = [&](const oprack_operand& input) {
    if (auto dtypes = accepted_dtypes(input); dtypes.size() > most.size()) most = dtypes;
  };
  for (const auto* input : items(schema.inputs, schema.input_count)) consider(*input);
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    if (sets_dtype(schema, *attribute)) consider({});
  }
  return most.empty() ? std::vector{OPRACK_F32} : most;
}

std::vector<Call> sample_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                               uint64_t seed) {
  std::vector<Call> calls;
  for (const Variation& variation : variations_for(runtime.schema(op.c_str()), dtype)) {
    if (auto call = sample_call(runtime, op, dtype, seed, variation)) calls.push_back(*call);
  }
  return calls;
}

std::vector<Dtype> dtypes_on(Device device, const Runtime& runtime, const std::string& op) {
  const auto is_planned = [&](const Call& call) {
    try {
      plan_call(runtime, call, device);
    } catch (const Error& error) {
      if (error.status() != OPRACK_UNSUPPORTED) throw;
      return false;
    }
    return true;
  };
  std::vector<Dtype> dtypes = sample_dtypes(runtime.schema(op.c_str()));
  std::erase_if(dtypes, [&](Dtype dtype) {
    return std::ranges::none_of(usual_variations, [&](const Variation& variation) {
      const std::optional<Call> call = draw_call(runtime, op, dtype, 0, variation);
      return call && is_planned(*call);
    });
  });
  return dtypes;
}

}  // namespace oprack::runner
