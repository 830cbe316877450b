// Tests one kernel on one device, from its operator's schema alone.
#pragma once

#include "check/trial.hpp"

namespace oprack::runner {

void check_kernel(const Candidate& candidate, const std::string& op, uint64_t seed,
                  Reporter& reporter);

}  // namespace oprack::runner
