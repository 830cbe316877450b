// The rules for a call as a person writes it, in which arguments may be left out and numbers may
// have no dtype. Graphs apply them directly; the runner and Python use oprack/call_rules.h.
#pragma once

#include <span>

#include "oprack/call_rules.h"

namespace oprack::core {

// Bit i of a mask is set if input i, or attribute i, is given.
struct GivenArguments {
  uint32_t inputs = 0;
  uint32_t attributes = 0;
};

// Throws `if_missing` if a required argument is missing. Also throws if an input lacks the
// attribute that multiplies it: beta defaults to 0, so c without beta would be ignored in silence.
void check_arguments(const oprack_schema& schema, GivenArguments given, oprack_status if_missing);

// See oprack_call_number_dtype().
oprack_dtype number_dtype(const oprack_schema* schema, std::span<const oprack_call_input> inputs,
                          size_t index);

// Throws if an attribute that is written as a float would take an integer or bool output's dtype.
void check_float_attribute(const oprack_attribute& attribute, oprack_dtype output);
// The same, if `value` is the text of a float, such as "2.0".
void check_attribute_text(const oprack_attribute& attribute, const oprack_value& value,
                          oprack_dtype output);

}  // namespace oprack::core
