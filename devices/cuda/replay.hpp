// The extension "replay/1", built on CUDA graphs.
#pragma once

#include "oprack/abi/replay.h"

namespace oprack::cuda {

const oprack_replay& replay_extension();

}  // namespace oprack::cuda
