// Times and checks oprack's own NPU kernels beside the vendor's.
#pragma once

#include "doctor/exam.hpp"

namespace oprack::runner {

// These kernels are off by default, but the doctor tries them unless the user has turned them off.
bool should_turn_own_kernels_on(const Runtime& runtime);

// Prints a table of the reference workloads among these operators.
void race_own_kernels(const Runtime& runtime, Device device,
                      const std::vector<const oprack_operator_info*>& operators, Totals& totals);

}  // namespace oprack::runner
