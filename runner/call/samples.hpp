// Makes sample calls of any operator from its schema alone.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// The dtypes that an input lists, with classes such as `float` spelt out.
std::vector<Dtype> accepted_dtypes(const oprack_operand& input);

// The dtypes of the input that takes the most, which the others follow where they can.
std::vector<Dtype> sample_dtypes(const oprack_schema& schema);

// Calls of several sizes and layouts, with default and other attributes, and with special values.
// A schema does not state every rule, so only calls that the operator accepts are given. If it can
// meet a data error, the first has all zeros, to provoke one.
std::vector<Call> sample_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                               uint64_t seed);

// The dtypes in which a kernel of the device takes a sample call.
std::vector<Dtype> dtypes_on(Device device, const Runtime& runtime, const std::string& op);

}  // namespace oprack::runner
