// What the host's processor and container offer.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace oprack::core {

struct Processor {
  std::string model;
  std::string features;
  int usable_cores = 1;  // within the process's affinity and the container's quota
  std::array<uint64_t, 3> cache_bytes{};
};

// Naming a variant hides all newer features. The processor must support that variant.
Processor probe_processor(std::string_view variant);

}  // namespace oprack::core
