// Tells a shortage, which passes, from a failure that says something about a pack or device.
#pragma once

#include "oprack/sdk/error.hpp"

namespace oprack::core {

// Call it first in a handler that would remember `error`, or give it another status.
inline void rethrow_if_out_of_memory(const sdk::Error& error) {
  if (error.status() == OPRACK_OUT_OF_MEMORY) throw error;
}

}  // namespace oprack::core
