// The built-in driver. Its streams are empty: all work has ended when its call returns.
#pragma once

#include "oprack/abi/driver.h"

namespace oprack::core {

const oprack_driver& cpu_driver();

}  // namespace oprack::core
