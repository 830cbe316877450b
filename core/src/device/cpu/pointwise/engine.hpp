// The CPU's side of the "pointwise/1" extension.
#pragma once

#include "oprack/abi/pointwise.h"

namespace oprack::core {

// `host` is the CPU's own, and outlives the table and every plan made through it.
oprack_pointwise cpu_pointwise(const oprack_host& host);

}  // namespace oprack::core
