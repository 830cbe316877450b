// The extension "streams/1", built on CUDA's user objects.
#pragma once

#include "oprack/abi/streams.h"

namespace oprack::cuda {

const oprack_streams& streams_extension();

}  // namespace oprack::cuda
