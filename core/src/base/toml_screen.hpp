// Screens out text on which toml++ would overflow the stack, take quadratic time or have undefined
// behaviour.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace oprack::core {

struct TomlFault {
  uint32_t line;
  std::string cause;
};

// Tokenises only enough to find strings and comments, and leaves syntax errors to the parser.
std::optional<TomlFault> screen_toml(std::string_view text);

}  // namespace oprack::core
