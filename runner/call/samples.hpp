// Makes sample calls of any operator from its schema alone.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// The dtypes that an input lists, with classes such as `float` spelt out.
std::vector<Dtype> accepted_dtypes(const oprack_operand& input);

// The dtypes of the input that accepts the most. The other inputs take the same dtype if they can.
std::vector<Dtype> sample_dtypes(const oprack_schema& schema);

// Kernels specialise by size, but a composite or a derivative rule rarely does.
enum class Sizes { all, small };

// Valid calls of several sizes and layouts, with default and other attributes, and with special
// values. If the operator can report a data error, the first call is all zeros, to provoke one.
std::vector<Call> sample_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                               uint64_t seed, Sizes sizes = Sizes::all);

// A few small valid calls with ordinary values.
std::vector<Call> small_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                              uint64_t seed);

struct Rejection {
  std::string reason;      // with the call's arguments
  bool is_against_schema;  // the schema allows the call, and yet planning rejects it
};

// The small calls that `small_calls` leaves out, because the operator rejects them.
std::vector<Rejection> rejected_calls(const Runtime& runtime, const std::string& op, Dtype dtype,
                                      uint64_t seed);

// The values to try for an enum or a required dtype; none for any other attribute.
std::vector<std::string_view> choices_of(const oprack_attribute& attribute);

}  // namespace oprack::runner
