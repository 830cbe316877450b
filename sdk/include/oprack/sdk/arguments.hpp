// A call's operands and attributes, by their positions in the schema.
#pragma once

#include <span>
#include <string_view>

#include "oprack/abi/schema.h"
#include "oprack/sdk/layout.hpp"

namespace oprack::sdk {

class Arguments {
 public:
  explicit Arguments(const oprack_arguments& raw) : raw_(&raw) {}

  int input_count() const { return raw_->input_count; }
  int output_count() const { return raw_->output_count; }
  bool has_input(int index) const { return index < input_count() && raw_->inputs[index]; }
  const Layout& input(int index) const { return *raw_->inputs[index]; }
  const Layout& output(int index = 0) const { return *raw_->outputs[index]; }

  // False for an optional attribute that was left out, and for one that is given at launch.
  bool has_attribute(int index) const {
    return index < raw_->attribute_count && raw_->attributes[index];
  }
  int64_t integer(int index) const { return value(index).number.integer; }
  oprack_scalar number(int index) const { return value(index).number; }
  oprack_dtype dtype(int index) const { return value(index).dtype; }
  std::string_view text(int index) const { return value(index).text; }
  std::span<const int64_t> integers(int index) const {
    return {value(index).items, static_cast<size_t>(value(index).item_count)};
  }
  // `Enum` lists the schema's choices in order.
  template <class Enum>
  Enum choice(int index) const {
    return static_cast<Enum>(integer(index));
  }

 private:
  const oprack_value& value(int index) const {
    if (!has_attribute(index)) {
      fail(OPRACK_PACK_ERROR, "the pack reads attribute ", index, ", which has no value yet");
    }
    return *raw_->attributes[index];
  }

  const oprack_arguments* raw_;
};

}  // namespace oprack::sdk
