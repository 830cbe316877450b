// Sets a call's attributes, and converts a call to the ABI's form.
#include "dispatch/call.hpp"

#include "oprack/sdk/text.hpp"

namespace oprack::core {

void Call::check_counts(const Schema& schema, int32_t input_count, int32_t output_count) {
  const auto check = [](const std::vector<OperandRule>& rules, int32_t count, const char* what) {
    if (count >= 0 && count <= std::ssize(rules)) return;
    std::vector<std::string_view> names;
    names.reserve(rules.size());
    for (const OperandRule& rule : rules) names.emplace_back(rule.raw.name);
    sdk::invalid_argument("it has ", rules.size(), " ", what, rules.size() == 1 ? "" : "s", " (",
                          sdk::join(names), "), but was given ", count);
  };
  check(schema.inputs, input_count, "input");
  check(schema.outputs, output_count, "output");
}

void Call::set_attribute(const char* name, const oprack_value& value) {
  const int index = schema->attribute_index(sdk::or_empty(name));
  attributes[index] = AttributeValue(schema->attributes[index].raw, value);
}

void Call::set_attributes(const oprack_named_value* values, int32_t count) {
  if (count < 0 || (count > 0 && !values)) sdk::invalid_argument("the list of attributes is null");
  for (const oprack_named_value& given : std::span(values, count)) {
    if (attributes[schema->attribute_index(sdk::or_empty(given.name))]) {
      sdk::invalid_argument(given.name, " is given twice");
    }
    set_attribute(given.name, given.value);
  }
}

void Call::omit_output(size_t index) {
  if (index >= outputs.size()) sdk::invalid_argument("it has no output number ", index);
  const OperandRule& rule = schema->outputs[index];
  if (!rule.is_optional())
    sdk::invalid_argument("the output ", rule.raw.name, " cannot be omitted");
  if (outputs[index]) sdk::invalid_argument(rule.raw.name, " is both given and omitted");
  omitted_outputs |= 1U << index;
}

ArgumentView::ArgumentView(const Call& call)
    : arguments_{sizeof(oprack_arguments),
                 call.schema->raw.input_count,
                 call.schema->raw.output_count,
                 call.schema->raw.attribute_count,
                 inputs_,
                 outputs_,
                 attributes_,
                 &call.schema->raw} {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (const auto& input = call.inputs[i]) inputs_[i] = &*input;
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (const auto& output = call.outputs[i]; output && !call.omits(i)) outputs_[i] = &*output;
  }
  for (size_t i = 0; i < call.attributes.size(); ++i) {
    const auto& attribute = call.attributes[i];
    if (!attribute || call.schema->attributes[i].scalar_index >= 0) continue;
    values_[i] = attribute->view();
    attributes_[i] = &values_[i];
  }
}

}  // namespace oprack::core
