// A pointwise program that has been validated, since parts of it become source code.
#pragma once

#include <string_view>
#include <vector>

#include "oprack/abi/pointwise.h"
#include "oprack/sdk/layout.hpp"

namespace oprack::cuda {

struct Step {
  std::string_view source;
  std::string_view function;
  std::vector<int> inputs;
  int first_scalar = 0;
};

struct Program {
  // Throws if `given` breaks the ABI's rules, or has a step that is not written for a GPU.
  explicit Program(const oprack_program* given);

  int input_count = 0;
  int scalar_count = 0;
  std::vector<sdk::Layout> operands;  // the inputs, then the outputs
  std::vector<Step> steps;
  std::vector<int> value_sizes;  // in bytes: of the inputs, then of each step's result
  std::vector<int> results;
  int unroll = 4;  // the most packs for each thread
  bool starts_early = false;
};

}  // namespace oprack::cuda
