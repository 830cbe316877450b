// Makes sample calls of any operator from its schema alone.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// The dtypes that an input lists, with classes such as `float` spelt out.
std::vector<Dtype> accepted_dtypes(const oprack_operand& input);

// The dtypes of the input that accepts the most. The other inputs take the same dtype if they can.
std::vector<Dtype> sample_dtypes(const oprack_schema& schema);

// Valid calls of several sizes and layouts, with default and other attributes, and with special
// values. If the operator can report a data error, the first call is all zeros, to provoke one.
std::vector<Call> sample_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                               uint64_t seed);

// The dtypes in which a kernel of the device takes a sample call.
std::vector<Dtype> dtypes_on(Device device, const Runtime& runtime, const std::string& op);

}  // namespace oprack::runner
