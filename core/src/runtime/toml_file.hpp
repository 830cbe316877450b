// Reads TOML, with errors that give the file and line.
#pragma once

#define TOML_HEADER_ONLY 0
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <filesystem>

#include "oprack/sdk/error.hpp"

namespace oprack::core {

std::string read_toml_text(const std::filesystem::path& file);
// `file` is for messages.
toml::table parse_toml(std::string_view text, const std::filesystem::path& file);
inline toml::table read_toml(const std::filesystem::path& file) {
  return parse_toml(read_toml_text(file), file);
}

template <class... Parts>
[[noreturn]] void fail_at(const toml::source_region& place, const Parts&... parts) {
  sdk::invalid_argument(place.path ? *place.path : "", ", line ", place.begin.line, ": ", parts...);
}

}  // namespace oprack::core
