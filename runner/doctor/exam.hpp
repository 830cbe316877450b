// Forces each kernel of an operator on sample calls, and judges it by the CPU.
#pragma once

#include "call/call.hpp"

namespace oprack::runner {

struct Totals {
  int kernels = 0;
  int untried = 0;
  int passed = 0;
  int differing = 0;
  int failed = 0;
};

// Prints a line for each kernel that the operator has for the device.
void examine_operator(const Runtime& runtime, Device device, const oprack_operator_info& op,
                      uint64_t seed, Totals& totals);

// Fills the outputs with junk, then runs the call.
std::vector<Tensor> run_on_junk(const PreparedCall& prepared, Device cpu);

}  // namespace oprack::runner
