// The built-in driver. Its streams do nothing, because all work is synchronous.
#pragma once

#include "oprack/abi/driver.h"

namespace oprack::core {

const oprack_driver& cpu_driver();

}  // namespace oprack::core
