// Reads an attribute's value, given as text or typed, into the form that its schema declares.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oprack/abi/schema.h"
#include "oprack/sdk/dtype.hpp"

namespace oprack::core {

// Owns its text and items.
class AttributeValue {
 public:
  // Throws if the value does not suit the attribute.
  AttributeValue(const oprack_attribute& attribute, const oprack_value& given);

  // Points into this object.
  oprack_value view() const;
  // Text that reads back as the same value, except that mode labels become other letters.
  std::string text(const oprack_attribute& attribute) const;
  std::span<const int64_t> items() const { return items_; }

 private:
  oprack_value plain_{};
  std::string text_;
  std::vector<int64_t> items_;
};

// The value of a numeric attribute. It allocates nothing when `given` is a number.
oprack_scalar number_for(const oprack_attribute& attribute, const oprack_value& given);

std::optional<oprack_scalar> find_scalar(std::string_view text);
// Whether the text is written as an integer: "2" is, but "2.0" and "1e3" are not.
bool is_integer_text(std::string_view text);
bool is_whole(const oprack_scalar& scalar);
// The first function rounds, for messages. The second gives text that reads back exactly.
std::string scalar_text(const oprack_scalar& scalar);
std::string exact_text(const oprack_scalar& number);
// Such as "[2,3]".
std::string list_text(std::span<const int64_t> items);

constexpr bool is_whole_dtype(oprack_dtype dtype) {
  return sdk::is_integer_dtype(dtype) || dtype == OPRACK_BOOL;
}

// These read a short or long name, or DLPack's "code:bits:lanes" for a dtype with no name.
std::optional<oprack_dtype> find_dtype(std::string_view name);
oprack_dtype parse_dtype(std::string_view name);
// Null if the dtype has no name.
const char* dtype_name(oprack_dtype dtype);

}  // namespace oprack::core
