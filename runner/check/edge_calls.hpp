// Derives unusual calls from an ordinary sample, whose inputs are row-major as theirs are.
// The operator may refuse any of them.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

// One call for the loop and one for each named axis, which is cut to `extent`.
std::vector<Call> with_axes_cut_to(int64_t extent, const Call& call);

// Whether every input begins with an axis of the loop, as the next two need.
bool has_loop(const Call& call);

// Long enough in its first axis for a kernel to use threads or its largest tiles.
Call lengthened(const Call& call);

// The first input has the same values at each position of its first axis, so stride 0 can hold it.
Call with_first_input_repeated(const Call& call);

}  // namespace oprack::runner
