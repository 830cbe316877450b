// Tests a driver's memory, copies, streams and events on one device.
#pragma once

#include "check/jobs.hpp"
#include "oprack/oprack.hpp"

namespace oprack::runner {

void check_driver(const Runtime& runtime, Device device, Reporter& reporter);

}  // namespace oprack::runner
