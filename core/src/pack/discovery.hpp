// Finds the packs, and decides which of them are used.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "pack/manifest.hpp"

namespace oprack::core {

struct Discovery {
  std::vector<std::filesystem::path> folders;  // in search order
  std::vector<Pack> packs;                     // in search order, skipped ones too
  std::vector<std::string> problems = {};      // why some folders could not be searched
};

Discovery discover_packs(const Settings& settings, const Log& log);

}  // namespace oprack::core
