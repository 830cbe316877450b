// Reads the lists in which a schema states the dtypes of an input.
#pragma once

#include "oprack/sdk/dtype.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::sdk {

// Like stands_for(), but ignores letter case.
inline bool covers(std::string_view word, const NamedDtype& named) {
  return stands_for(lower_case(word), named);
}

}  // namespace oprack::sdk
