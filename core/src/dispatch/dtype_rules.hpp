// The dtype rules that a schema states as data.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

// Checks the inputs' dtypes, and returns the outputs'. The call's defaults must be filled in.
std::vector<oprack_dtype> output_dtypes(const Call& call);

}  // namespace oprack::core
