// Opens a pack's shared library.
#pragma once

#include <filesystem>

#include "oprack/abi/library.h"

namespace oprack::core {

// Returns its descriptor, or throws with the loader's own words. The library is never unmapped.
const oprack_library* open_shared_object(const std::filesystem::path& absolute_file);

}  // namespace oprack::core
