// Opens a pack's shared library.
#pragma once

#include <filesystem>

#include "oprack/abi/library.h"

namespace oprack::core {

// Returns the library's descriptor, or throws with dlerror()'s message. It is never unloaded.
const oprack_library* open_shared_object(const std::filesystem::path& absolute_file);

}  // namespace oprack::core
