// Defines an operator's schema. oprack/abi/schema.h explains each field.
#pragma once

#include <cstring>
#include <deque>
#include <vector>

#include "oprack/sdk/arguments.hpp"
#include "oprack/sdk/registration.hpp"

// The linker marks both ends of the section; both are null if nothing is attached.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak,
             gnu::visibility(
                 "hidden")]] const oprack::sdk::detail::Attachment* __start_oprack_attachments[];
extern "C"
    [[gnu::weak, gnu::visibility(
                     "hidden")]] const oprack::sdk::detail::Attachment* __stop_oprack_attachments[];
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace oprack::sdk {

struct Input {
  const char* name = nullptr;
  const char* help = "";
  const char* dtypes = "any";
  const char* axes = "";
  bool optional = false;
  const char* scaled_by = nullptr;
  uint32_t dtype_group = 0;
  uint32_t since_version = 1;
};

struct Output {
  const char* name = "out";
  const char* help = "";
  const char* dtype = "common";
  const char* axes = "";
  bool optional = false;       // a caller may omit it, so every kernel must test `has_output`
  uint32_t since_version = 1;  // the schema version that made it optional
};

struct Attribute {
  const char* name = nullptr;
  const char* help = "";
  oprack_kind kind = OPRACK_KIND_REAL;
  const char* default_value = nullptr;
  const char* choices = nullptr;
  bool optional = false;
  bool at_launch = false;
  bool like_output = false;
  uint32_t since_version = 1;
};

using Outputs = std::span<Layout* const>;

// Borrows every string, so pass literals.
class Schema {
 public:
  Schema(const char* name, void (*define)(Schema&),
         const void* (*find_extension)(const char*) = nullptr) {
    raw_.struct_size = sizeof raw_;
    raw_.version = 1;
    raw_.name = name;
    raw_.extension = find_extension;
    define(*this);
    raw_.input_count = static_cast<int32_t>(inputs_.size());
    raw_.output_count = static_cast<int32_t>(outputs_.size());
    raw_.attribute_count = static_cast<int32_t>(attributes_.size());
    raw_.inputs = inputs_.data();
    raw_.outputs = outputs_.data();
    raw_.attributes = attributes_.data();
  }
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  const oprack_schema* raw() const { return &raw_; }

  Schema& summary(const char* text) { return set(raw_.summary, text); }
  Schema& details(const char* text) { return set(raw_.details, text); }
  Schema& version(uint32_t number) { return set(raw_.version, number); }
  Schema& data_error(const char* message) { return set(raw_.data_error, message); }
  Schema& mixes_real_and_complex() {
    return set(raw_.flags, raw_.flags | OPRACK_SCHEMA_MIXES_REAL_AND_COMPLEX);
  }
  Schema& aligns_by_modes() { return set(raw_.flags, raw_.flags | OPRACK_SCHEMA_ALIGNS_BY_MODES); }

  Schema& input(const Input& in) {
    inputs_.push_back(&operand_storage_.emplace_back(oprack_operand{
        sizeof(oprack_operand), flag(in.optional, OPRACK_ARGUMENT_OPTIONAL), in.name, in.help,
        in.dtypes, in.axes, in.scaled_by, in.dtype_group, in.since_version}));
    return *this;
  }

  Schema& output(const Output& out = {}) {
    outputs_.push_back(&operand_storage_.emplace_back(
        oprack_operand{sizeof(oprack_operand), flag(out.optional, OPRACK_ARGUMENT_OPTIONAL),
                       out.name, out.help, out.dtype, out.axes, nullptr, 0, out.since_version}));
    return *this;
  }

  Schema& attribute(const Attribute& given) {
    const uint32_t flags = flag(given.optional, OPRACK_ARGUMENT_OPTIONAL) |
                           flag(given.at_launch, OPRACK_ARGUMENT_AT_LAUNCH) |
                           flag(given.like_output, OPRACK_ARGUMENT_LIKE_OUTPUT);
    attributes_.push_back(&attribute_storage_.emplace_back(
        oprack_attribute{sizeof(oprack_attribute), flags, given.name, given.help,
                         given.default_value, given.choices, given.kind, given.since_version}));
    return *this;
  }

  // `rule` throws to refuse a call.
  template <void (*rule)(const Arguments&, Outputs)>
  Schema& infer() {
    raw_.infer = [](const oprack_arguments* arguments, Layout* const* outputs,
                    oprack_error* error) {
      return guard(error, [&] {
        rule(Arguments(*arguments), {outputs, static_cast<size_t>(arguments->output_count)});
      });
    };
    return *this;
  }

  // `rule` returns the `axes` of an output for one call, and throws to refuse the call.
  template <std::string (*rule)(const Arguments&, int output)>
  Schema& output_axes() {
    static constexpr oprack_axes table{
        sizeof(oprack_axes), [](const oprack_arguments* arguments, int32_t output,
                                oprack_axes_text* axes, oprack_error* error) {
          return guard(error, [&] {
            const std::string text = rule(Arguments(*arguments), output);
            if (text.size() >= sizeof axes->text) fail(OPRACK_PACK_ERROR, "its axes are too long");
            axes->text[text.copy(axes->text, text.size())] = '\0';
          });
        }};
    return extend(OPRACK_AXES_EXTENSION, &table);
  }

  // The table must live as long as the process.
  Schema& extend(const char* name, const void* table) {
    extensions_.emplace_back(name, table);
    return *this;
  }

  // An attached extension replaces the schema's own.
  const void* extension(const char* name) const {
    for (const auto* attached :
         std::span(+__start_oprack_attachments, +__stop_oprack_attachments)) {
      if (std::strcmp(attached->name, name) == 0 && attached->schema() == &raw_) {
        return attached->table;
      }
    }
    for (const auto& [known, table] : extensions_) {
      if (known == name) return table;
    }
    return nullptr;
  }

 private:
  static uint32_t flag(bool wanted, uint32_t bit) { return wanted ? bit : 0; }

  template <class Field>
  Schema& set(Field& field, Field value) {
    field = value;
    return *this;
  }

  oprack_schema raw_{};
  std::deque<oprack_operand> operand_storage_;
  std::deque<oprack_attribute> attribute_storage_;
  std::vector<const oprack_operand*> inputs_;
  std::vector<const oprack_operand*> outputs_;
  std::vector<const oprack_attribute*> attributes_;
  std::vector<std::pair<std::string_view, const void*>> extensions_;
};

}  // namespace oprack::sdk

// Begins a function that fills in `schema`. The schema is never destroyed, because a host may call
// operators from its own static destructors.
#define OPRACK_OPERATOR(name, schema)                                                    \
  static void oprack_define_##name(::oprack::sdk::Schema&);                              \
  static const ::oprack::sdk::Schema& oprack_schema_of_##name() {                        \
    static const auto* const built = new ::oprack::sdk::Schema(                          \
        #name, oprack_define_##name,                                                     \
        [](const char* wanted) { return oprack_schema_of_##name().extension(wanted); }); \
    return *built;                                                                       \
  }                                                                                      \
  extern "C" const oprack_schema* oprack_operator_##name() {                             \
    return oprack_schema_of_##name().raw();                                              \
  }                                                                                      \
  OPRACK_REGISTER_SCHEMA(oprack_operator_##name);                                        \
  static void oprack_define_##name(::oprack::sdk::Schema& schema)
