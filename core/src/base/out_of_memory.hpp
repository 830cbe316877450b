// Separates a lack of memory, which is temporary, from a lasting fault of a pack or device.
#pragma once

#include "oprack/sdk/error.hpp"

namespace oprack::core {

// Call this first in a handler that would cache `error` or change its status.
inline void rethrow_if_out_of_memory(const sdk::Error& error) {
  if (error.status() == OPRACK_OUT_OF_MEMORY) throw error;
}

}  // namespace oprack::core
