// A call's operands and attributes, each by its name or by its position in the schema.
#pragma once

#include <span>
#include <string_view>

#include "oprack/abi/schema.h"
#include "oprack/abi/version.h"
#include "oprack/sdk/layout.hpp"

namespace oprack::sdk {

// The name of an argument, or its position in the schema.
class ArgumentKey {
 public:
  constexpr ArgumentKey(int position) : position_(position) {}
  constexpr ArgumentKey(const char* name) : name_(name) {}

 private:
  friend class Arguments;
  const char* name_ = nullptr;
  int position_ = 0;
};

// Reading an argument that the schema lacks, or that the caller left out, throws.
class Arguments {
 public:
  explicit Arguments(const oprack_arguments& raw) : raw_(&raw) {}

  // The operator's name without its pack's, such as "gemm".
  std::string_view op_name() const { return schema().name; }
  int input_count() const { return raw_->input_count; }
  int output_count() const { return raw_->output_count; }

  // The positions that `Launch` takes. Look them up while planning, and keep them in the plan.
  int input_index(ArgumentKey key) const { return index_of(key, &oprack_schema::inputs, "input"); }
  int output_index(ArgumentKey key) const {
    return index_of(key, &oprack_schema::outputs, "output");
  }
  int scalar_index(const char* name) const {
    const int index = index_of(name, &oprack_schema::attributes, "attribute");
    if (!is_given_at_launch(index)) {
      fail(OPRACK_PACK_ERROR, "the pack reads ", name, " at launch, but it is fixed at planning");
    }
    int earlier = 0;
    for (int i = 0; i < index; ++i) earlier += is_given_at_launch(i) ? 1 : 0;
    return earlier;
  }

  bool has_input(ArgumentKey key) const {
    const int index = find(key, &oprack_schema::inputs);
    return index >= 0 && index < input_count() && raw_->inputs[index];
  }
  bool has_output(ArgumentKey key) const {
    const int index = find(key, &oprack_schema::outputs);
    return index >= 0 && index < output_count() && raw_->outputs[index];
  }
  const Layout& input(ArgumentKey key) const {
    if (!has_input(key)) fail_to_read("input", key);
    return *raw_->inputs[input_index(key)];
  }
  const Layout& output(ArgumentKey key = 0) const {
    if (!has_output(key)) fail_to_read("output", key);
    return *raw_->outputs[output_index(key)];
  }

  const oprack_arguments& raw_arguments() const { return *raw_; }

  // False for an optional attribute that was left out, and for one that is given at launch.
  bool has_attribute(ArgumentKey key) const {
    const int index = find(key, &oprack_schema::attributes);
    return index >= 0 && index < raw_->attribute_count && raw_->attributes[index];
  }
  int64_t integer(ArgumentKey key) const { return value(key).number.integer; }
  oprack_scalar number(ArgumentKey key) const { return value(key).number; }
  oprack_dtype dtype(ArgumentKey key) const { return value(key).dtype; }
  std::string_view text(ArgumentKey key) const { return value(key).text; }
  std::span<const int64_t> integers(ArgumentKey key) const {
    const oprack_value& list = value(key);
    return {list.items, static_cast<size_t>(list.item_count)};
  }
  // `Enum` lists the schema's choices in order.
  template <class Enum>
  Enum choice(ArgumentKey key) const {
    return static_cast<Enum>(integer(key));
  }

 private:
  template <class Entry>
  using List = const Entry* const* oprack_schema::*;

  const oprack_schema& schema() const {
    if (!OPRACK_HAS_FIELD(oprack_arguments, raw_, schema) || !raw_->schema) {
      unsupported("it reads its arguments by name, which needs a core of ABI 2");
    }
    return *raw_->schema;
  }

  int length_of(List<oprack_operand> list) const {
    return list == &oprack_schema::inputs ? input_count() : output_count();
  }
  int length_of(List<oprack_attribute> /*list*/) const { return raw_->attribute_count; }

  // Returns -1 for a name that is not in the list.
  template <class Entry>
  [[gnu::noinline]] int find(ArgumentKey key, List<Entry> list) const {
    if (!key.name_) return key.position_;
    for (int index = 0; index < length_of(list); ++index) {
      if (std::string_view((schema().*list)[index]->name) == key.name_) return index;
    }
    return -1;
  }

  template <class Entry>
  int index_of(ArgumentKey key, List<Entry> list, const char* kind) const {
    const int index = find(key, list);
    if (index < 0 || index >= length_of(list)) fail_to_read(kind, key);
    return index;
  }

  bool is_given_at_launch(int index) const {
    return schema().attributes[index]->flags & OPRACK_ARGUMENT_AT_LAUNCH;
  }

  const oprack_value& value(ArgumentKey key) const {
    if (!has_attribute(key)) fail_to_read("attribute", key);
    return *raw_->attributes[find(key, &oprack_schema::attributes)];
  }

  [[noreturn, gnu::cold]] static void fail_to_read(const char* kind, ArgumentKey key) {
    fail(OPRACK_PACK_ERROR, "the pack reads ", kind, " ",
         key.name_ ? key.name_ : std::to_string(key.position_),
         ", which has no value in this call");
  }

  const oprack_arguments* raw_;
};

}  // namespace oprack::sdk
