// A call as its caller states it: the layouts of its operands and the values of its attributes.
#pragma once

#include <optional>
#include <vector>

#include "pack/schema.hpp"
#include "tensor/geometry.hpp"

namespace oprack::core {

// Each list has an entry for each of the schema's arguments, empty where none was given.
struct Call {
  explicit Call(const Schema& of)
      : schema(&of),
        inputs(of.inputs.size()),
        outputs(of.outputs.size()),
        attributes(of.attributes.size()) {}

  // Throws if the schema has fewer inputs or outputs.
  static void check_counts(const Schema& schema, int32_t input_count, int32_t output_count);
  // Throws if the attribute is unknown or its value is wrong.
  void set_attribute(const char* name, const oprack_value& value);
  // Also throws if an attribute is given twice.
  void set_attributes(const oprack_named_value* values, int32_t count);
  // Throws unless the schema marks that output as optional.
  void omit_output(size_t index);
  bool omits(size_t output) const { return (omitted_outputs >> output & 1) != 0; }

  const Schema* schema;
  std::vector<std::optional<Layout>> inputs;
  std::vector<std::optional<Layout>> outputs;
  std::vector<std::optional<AttributeValue>> attributes;
  uint32_t omitted_outputs = 0;  // a bit for each; its layout is still inferred
};

// Presents a call to a pack in the ABI's form. The call must outlive the view.
class ArgumentView {
 public:
  explicit ArgumentView(const Call& call);
  ArgumentView(const ArgumentView&) = delete;
  ArgumentView& operator=(const ArgumentView&) = delete;

  const oprack_arguments* get() const { return &arguments_; }

 private:
  const Layout* inputs_[OPRACK_MAX_OPERANDS] = {};
  const Layout* outputs_[OPRACK_MAX_OPERANDS] = {};
  oprack_value values_[OPRACK_MAX_ATTRIBUTES] = {};
  const oprack_value* attributes_[OPRACK_MAX_ATTRIBUTES] = {};
  oprack_arguments arguments_;
};

// Runs `body`, and puts the operator's name before the message of any failure.
template <class Body>
decltype(auto) naming(const Schema& schema, Body&& body) {
  try {
    return body();
  } catch (const sdk::Error& error) {
    if (std::string_view(error.what()).starts_with(schema.name + ":")) throw;
    sdk::fail(error.status(), schema.name, ": ", error.what());
  }
}

}  // namespace oprack::core
