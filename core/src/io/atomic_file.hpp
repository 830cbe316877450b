// Writes a file whole or not at all.
#pragma once

#include <string>
#include <string_view>

namespace oprack::core {

// Throws OPRACK_IO_ERROR, and then leaves any existing file as it was.
void write_file_whole(const std::string& path, std::string_view contents);

}  // namespace oprack::core
