// The dtype rules that a schema states as data.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

// Checks the inputs' dtypes, and gives each output's. The call's attributes are complete.
std::vector<oprack_dtype> output_dtypes(const Call& call);

}  // namespace oprack::core
