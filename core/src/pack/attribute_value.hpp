// Reads an attribute's value, given as text or typed, into the form that its schema declares.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oprack/abi/schema.h"

namespace oprack::core {

// Owns its text and items.
class AttributeValue {
 public:
  // Throws with what the attribute wanted and what it got.
  AttributeValue(const oprack_attribute& attribute, const oprack_value& given);

  // Points into this object.
  oprack_value view() const;
  std::span<const int64_t> items() const { return items_; }

 private:
  oprack_value plain_{};
  std::string text_;
  std::vector<int64_t> items_;
};

// The value of a numeric attribute. It allocates nothing when `given` is a number.
oprack_scalar number_for(const oprack_attribute& attribute, const oprack_value& given);

std::optional<oprack_scalar> find_scalar(std::string_view text);
bool is_whole(const oprack_scalar& scalar);
std::string scalar_text(const oprack_scalar& scalar);

// A short or long name, or DLPack's numbers as "code:bits:lanes" for a dtype that has none.
std::optional<oprack_dtype> find_dtype(std::string_view name);
oprack_dtype parse_dtype(std::string_view name);
// Null if it has none.
const char* dtype_name(oprack_dtype dtype);

}  // namespace oprack::core
