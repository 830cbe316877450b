// Reads the symbols that a shared library exports, from its ELF file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace oprack::runner {

// Leaves out the symbols that a linker adds to every library.
std::vector<std::string> exported_symbols(std::string_view elf_bytes);

}  // namespace oprack::runner
