// An attribute's value as its caller gave it, before any schema has read it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <vector>

#include "oprack/abi/value.h"
#include "oprack/sdk/dtype.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core::graph {

// Owns its text and items.
class GivenValue {
 public:
  // A schema must have accepted the value already, so that its pointers are valid.
  explicit GivenValue(const oprack_value& value) : plain_(value) {
    if (value.kind == OPRACK_KIND_STRING) text_ = sdk::or_empty(value.text);
    if (has_items()) items_.assign(value.items, value.items + value.item_count);
  }

  // Points into this object.
  oprack_value view() const {
    return {plain_.kind,   plain_.dtype,  plain_.number,
            text_.c_str(), items_.data(), std::ssize(items_)};
  }

  bool is(const oprack_value& other) const {
    if (other.kind != plain_.kind) return false;
    if (other.kind == OPRACK_KIND_STRING) return other.text && text_ == other.text;
    if (other.kind == OPRACK_KIND_DTYPE) return other.dtype == plain_.dtype;
    if (has_items()) {
      return other.item_count == std::ssize(items_) &&
             (items_.empty() ||
              (other.items && std::equal(items_.begin(), items_.end(), other.items)));
    }
    return bits_of(other.number) == bits_of(plain_.number);
  }

  // The number's bits, for comparisons in which -0 differs from 0 and a NaN equals itself.
  static std::array<uint64_t, 3> bits_of(const oprack_scalar& number) {
    return std::bit_cast<std::array<uint64_t, 3>>(number);
  }

 private:
  bool has_items() const {
    return plain_.kind == OPRACK_KIND_INTEGER_LIST || plain_.kind == OPRACK_KIND_MODES;
  }

  oprack_value plain_;
  std::string text_;
  std::vector<int64_t> items_;
};

}  // namespace oprack::core::graph
