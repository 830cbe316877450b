// Calls that one operator's kernel makes to another. oprack/abi/host.h gives the rules.
#pragma once

#include "device/context.hpp"

namespace oprack::core {

NestedCalls nested_call_services();

}  // namespace oprack::core
