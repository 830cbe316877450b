// A schema that has been checked, with its rules parsed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "oprack/abi/schema.h"
#include "pack/attribute_value.hpp"

namespace oprack::core {

struct Axis {
  std::string_view name;  // empty unless the axis is named
  int64_t extent = -1;    // -1 unless it is fixed
};

struct OperandRule {
  oprack_operand raw;
  std::optional<std::vector<Axis>> axes;

  int core_rank() const { return axes ? static_cast<int>(axes->size()) : 0; }
};

bool accepts(const oprack_operand& input, oprack_dtype dtype);

struct AttributeRule {
  oprack_attribute raw;
  std::optional<AttributeValue> default_value;
  int scalar_index = -1;  // among the attributes that are given at launch

  bool is_optional() const { return raw.flags & OPRACK_ARGUMENT_OPTIONAL; }
};

class Schema {
 public:
  // Throws if the pack broke the ABI's rules. `id` is unique within the runtime.
  Schema(const std::string& pack, const oprack_schema* given, int64_t id);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  // Throws if there is no such attribute, and suggests a similar name.
  int attribute_index(std::string_view attribute) const;
  bool has_flag(uint32_t flag) const { return raw.flags & flag; }

  oprack_schema raw;  // a copy, with every struct widened to this core's size
  std::string name;   // "pack.operator"
  int64_t id;
  std::vector<OperandRule> inputs;
  std::vector<OperandRule> outputs;
  std::vector<AttributeRule> attributes;
  int scalar_count = 0;
  int modes_index = -1;

 private:
  void read_attribute(const oprack_attribute& given);
  void check_references() const;

  std::vector<const oprack_operand*> operand_pointers_;
  std::vector<const oprack_attribute*> attribute_pointers_;
};

}  // namespace oprack::core
