// Finds what must not reach toml++: text on which it would overflow the stack, take quadratic time
// or run into undefined behaviour.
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

// It tells only strings and comments from the rest, and leaves syntax errors to the parser.
std::optional<TomlFault> screen_toml(std::string_view text);

}  // namespace oprack::core
