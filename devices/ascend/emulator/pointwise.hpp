// The first phase that all elementwise operators share.
#pragma once

#include <array>

#include "executor.hpp"

namespace emulator {

// One element of each input, then the operator's scalar if it has one.
using Elements = std::array<Number, 3>;
using Formula = Number (*)(const Elements&);

// Checks that the inputs broadcast to exactly the output's shape, and sets the executor's task.
void map_elements(Executor& executor, std::vector<Tensor> inputs, const Tensor& out,
                  Formula formula, const Number& scalar = {});

}  // namespace emulator
