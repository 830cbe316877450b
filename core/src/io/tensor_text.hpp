// Tensor arguments: tells files, literals and generators apart, and reads their options.
#pragma once

#include "io/staging.hpp"
#include "oprack/io.h"

namespace oprack::io {

Tensor tensor_from_text(Device device, std::string_view text, const oprack_parse_options& options);

// All zero unless the text is a literal that names no dtype.
Dtype open_literal_dtype(std::string_view text);

}  // namespace oprack::io
