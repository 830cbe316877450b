// Names the namespace of array code. formula.hpp uses that code without this name, which could
// collide with a formula's own.
#pragma once

#include "oprack/sdk/compose/array.hpp"

namespace oprack::sdk {
namespace compose = detail::compose;
}  // namespace oprack::sdk
