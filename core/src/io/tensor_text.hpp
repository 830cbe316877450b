// Tensor arguments: tells files, literals and generators apart, and reads their options.
#pragma once

#include "io/staging.hpp"
#include "oprack/call_rules.h"
#include "oprack/io.h"

namespace oprack::io {

Tensor tensor_from_text(Device& device, std::string_view text, const oprack_parse_options& options);

// See oprack_call_input_parse().
oprack_call_input form_of_text(std::string_view text);

}  // namespace oprack::io
