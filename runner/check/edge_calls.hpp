// Derives edge cases from an ordinary sample call. All inputs are row-major, and the operator may
// refuse any of the calls.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// One call for the loop and one for each named axis, which is cut to `extent`.
std::vector<Call> with_axes_cut_to(int64_t extent, const Call& call);

// Whether every input begins with a loop axis, which the next two functions require.
bool has_loop(const Call& call);

// Repeats the call along its first axis until a kernel would use threads or its largest tiles.
Call lengthened(const Call& call);

// Makes the first input constant along its first axis, so that a stride of 0 can represent it.
Call with_first_input_repeated(const Call& call);

}  // namespace oprack::runner
