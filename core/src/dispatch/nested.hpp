// Calls that one operator's kernel makes to another. oprack/abi/host.h gives the rules.
#pragma once

#include "oprack/abi/host.h"

namespace oprack::core {

class Device;

void plan_nested(Device& device, const oprack_nested_request* request, oprack_planned& planned);
void launch_nested(const void* plan, const oprack_launch* launch);
void destroy_nested(void* plan);

}  // namespace oprack::core
