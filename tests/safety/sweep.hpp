// Runs a scenario again and again, and fails another of its allocations, copies or launches each
// time: first that one alone, and then it and all that follow.
//
// Each time the scenario must end in the fault's error or give the right answer, must give the
// right answer when it is run again, and must leak nothing.
#pragma once

#include "safety/session.hpp"

namespace oprack::test {

using Scenario = std::function<Floats(const Session&)>;

// In a session that has run it before, with its caches emptied.
void sweep(const Options& options, const Scenario& scenario);

// In a session of its own each time, whose start and end are swept too. `prepare` comes before
// each and meets no fault; it may change the options.
void sweep_from_start(Options options, const Scenario& scenario,
                      const std::function<void(Options&)>& prepare = {});

}  // namespace oprack::test
