// The table of services that the core lends to packs and drivers.
#pragma once

#include "oprack/abi/host.h"

namespace oprack::core {

class Context;
class Device;

oprack_host host_services(Device& device);

// Offers settings alone. The CPU's driver opens with it, before there is any device.
oprack_host settings_service(Context& context);

}  // namespace oprack::core
