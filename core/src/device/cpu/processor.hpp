// What the host's processor and container offer.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace oprack::core {

struct Processor {
  std::string model;
  std::string features;
  int usable_cores = 1;  // within the affinity mask and the container's quota
  std::array<uint64_t, 3> cache_bytes{};
};

// A variant that is named hides the features past it, and must be one that the processor has.
Processor probe_processor(std::string_view variant);

}  // namespace oprack::core
