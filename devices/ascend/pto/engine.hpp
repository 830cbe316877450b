// The device extension "pointwise/1", over oprack's own vector-core kernel.
#pragma once

#include <memory>

#include "oprack/abi/pointwise.h"
#include "oprack/sdk/ascend/cann.hpp"
#include "oprack/sdk/host.hpp"

namespace oprack::ascend {

// Whether this build has the kernel for the simulator (if `emulated`) or for the chip.
bool has_engine(bool emulated);

// The device must be current when the engine is created and when it is destroyed.
std::shared_ptr<const oprack_pointwise> make_engine(sdk::ascend::Cann cann, sdk::Host host);

}  // namespace oprack::ascend
