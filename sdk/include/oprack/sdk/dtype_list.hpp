// Reads the lists in which a schema states the dtypes of an input.
#pragma once

#include "oprack/sdk/dtype.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::sdk {

// Whether a word of such a list, which is a name or a class such as `float`, covers the dtype.
inline bool covers(std::string_view word, const NamedDtype& named) {
  const std::string lower = lower_case(word);
  return lower == named.name || lower == named.long_name || word == "any" ||
         (word == "integer" && is_integer_dtype(named.dtype)) ||
         (word == "float" && is_float_dtype(named.dtype)) ||
         (word == "complex" && is_complex_dtype(named.dtype));
}

}  // namespace oprack::sdk
