// Makes sample calls of any operator from its schema alone.
#include "samples.hpp"

#include <charconv>

#include "host_values.hpp"
#include "oprack/sdk/layout.hpp"
#include "output.hpp"

namespace oprack::runner {
namespace {

// Kernels specialise by size and layout, so a few calls are needed to meet them all. The extents
// are odd, to leave a tail after every vector and tile.
struct Variation {
  int64_t core_extent;
  int64_t batch;    // of an operator with core axes; 0 for no batch axis
  int64_t loop[2];  // of an elementwise one
  // Above 0, optional inputs and attributes are given, and each enum takes this choice.
  size_t choice = 0;
  int fortran_input = -1;
  bool is_thin = false;  // the first input's first free axis is short

  bool sets_arguments() const { return choice > 0; }
};

constexpr Variation variations[] = {
    {.core_extent = 5, .batch = 19, .loop = {3, 37}},
    {.core_extent = 23, .batch = 3, .loop = {5, 211}, .choice = 2},
    {.core_extent = 37, .batch = 0, .loop = {1, 1029}},
    {.core_extent = 45, .batch = 0, .loop = {33, 2}, .fortran_input = 1, .is_thin = true},
    {.core_extent = 71, .batch = 2, .loop = {67, 131}, .fortran_input = 0},
    {.core_extent = 131, .batch = 0, .loop = {7, 13}, .choice = 1}};

bool is_in_class(Dtype dtype, std::string_view word) {
  return word == "any" || word == to_text(dtype) ||
         (word == "integer" && sdk::is_integer_dtype(dtype)) ||
         (word == "float" && sdk::is_float_dtype(dtype)) ||
         (word == "complex" && sdk::is_complex_dtype(dtype));
}

std::optional<int64_t> fixed_extent(std::string_view axis) {
  int64_t extent = 0;
  if (std::from_chars(axis.data(), axis.data() + axis.size(), extent).ec != std::errc()) return {};
  return extent;
}

// The free axes have one extent, which suits any rule that ties two of them together.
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
  int64_t free_extent = variation.is_thin && &input == schema.inputs[0] ? 2 : variation.core_extent;
  for (const std::string_view axis : sdk::words(sdk::or_empty(input.axes), ',')) {
    const std::optional<int64_t> fixed = fixed_extent(axis);
    shape.push_back(fixed ? *fixed : std::exchange(free_extent, variation.core_extent));
  }
  return shape;
}

std::string sample_text(Dtype dtype, std::span<const int64_t> shape, bool is_fortran) {
  const char* range = "";
  if (is_inexact(dtype)) range = ":low=-2:high=2";
  if (dtype.code == OPRACK_CODE_INT) range = ":low=-9:high=10";
  return sdk::concat("rand:", dtype, ":", shape.empty() ? "scalar" : sdk::shape_text(shape), range,
                     is_fortran ? ":order=F" : "");
}

// Empty if the kind gives no clue to a valid value.
std::string sample_value(const Call& call, const oprack_attribute& attribute, Dtype dtype,
                         const Variation& variation) {
  switch (attribute.kind) {
    case OPRACK_KIND_INTEGER:
      return "3";
    case OPRACK_KIND_REAL:
    case OPRACK_KIND_COMPLEX:
      if (attribute.kind == OPRACK_KIND_COMPLEX && sdk::is_complex_dtype(dtype)) return "1.5-0.5j";
      if (dtype == OPRACK_BOOL) return "1";
      return is_inexact(dtype) && variation.sets_arguments() ? "1.5" : "3";
    case OPRACK_KIND_ENUM: {
      const auto choices = sdk::words(sdk::or_empty(attribute.choices));
      if (choices.empty()) return {};
      return std::string(sdk::split(choices[variation.choice % choices.size()], '|')[0]);
    }
    case OPRACK_KIND_DTYPE:
      if (attribute.default_value || (attribute.flags & OPRACK_ARGUMENT_OPTIONAL)) return {};
      return variation.sets_arguments() ? "i16" : "f32";
    case OPRACK_KIND_MODES: {
      const std::vector<std::string_view> labels(call.inputs.size(), "ab");
      return sdk::join(labels, ",") + (variation.sets_arguments() ? ":ba" : ":ab");
    }
    default:
      return {};
  }
}

// A device without a kernel still counts as accepting the call.
bool is_accepted(const Runtime& runtime, const Call& call) {
  try {
    plan_call(runtime, call, runtime.device());
  } catch (const Error& error) {
    return error.status() != OPRACK_INVALID_ARGUMENT && error.status() != OPRACK_INVALID_DTYPE;
  }
  return true;
}

std::optional<Call> sample_call(const Runtime& runtime, const std::string& op, Dtype dtype,
                                uint64_t seed, const Variation& variation) {
  const oprack_schema& schema = runtime.schema(op.c_str());
  Call call{op, &schema, std::vector<Tensor>(schema.input_count), {}};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const oprack_operand& input = *schema.inputs[i];
    if ((input.flags & OPRACK_ARGUMENT_OPTIONAL) && !variation.sets_arguments()) continue;
    const std::vector<Dtype> accepted = accepted_dtypes(input);
    if (accepted.empty()) return std::nullopt;
    const std::string text = sample_text(sdk::contains(accepted, dtype) ? dtype : accepted.front(),
                                         sample_shape(schema, input, variation),
                                         std::cmp_equal(i, variation.fortran_input));
    call.inputs[i] = parse_tensor(runtime.device(), text, {.seed = seed, .sequence = i});
  }

  std::map<std::string, std::string> extras;
  for (const auto* attribute : items(schema.attributes, schema.attribute_count)) {
    const bool is_required =
        !attribute->default_value && !(attribute->flags & OPRACK_ARGUMENT_OPTIONAL);
    const std::string value = sample_value(call, *attribute, dtype, variation);
    if (!value.empty()) (is_required ? call.attributes : extras)[attribute->name] = value;
  }
  if (!is_accepted(runtime, call)) return std::nullopt;
  if (!variation.sets_arguments()) return call;
  for (const auto& extra : extras) {
    call.attributes.insert(extra);
    if (!is_accepted(runtime, call)) call.attributes.erase(extra.first);
  }
  return call;
}

}  // namespace

std::vector<Dtype> accepted_dtypes(const oprack_operand& input) {
  const auto listed = sdk::words(input.dtypes ? input.dtypes : "any");
  std::vector<Dtype> dtypes;
  for (const sdk::NamedDtype& named : sdk::named_dtypes) {
    const auto covers = [&](std::string_view word) { return is_in_class(named.dtype, word); };
    if (std::ranges::any_of(listed, covers)) dtypes.push_back(named.dtype);
  }
  return dtypes;
}

std::vector<Dtype> sample_dtypes(const oprack_schema& schema) {
  return schema.input_count > 0 ? accepted_dtypes(*schema.inputs[0]) : std::vector{OPRACK_F32};
}

std::vector<Call> sample_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                               uint64_t seed) {
  std::vector<Call> calls;
  for (const Variation& variation : variations) {
    if (auto call = sample_call(runtime, op, dtype, seed, variation)) calls.push_back(*call);
  }
  return calls;
}

}  // namespace oprack::runner
