// Times plans against each other, for a patient search.
#pragma once

#include "dispatch/plan.hpp"

namespace oprack::core {

// The plans are for one call, in order of priority. The earlier plan wins a near tie.
std::unique_ptr<Plan> fastest_of(std::vector<std::unique_ptr<Plan>> plans);

}  // namespace oprack::core
