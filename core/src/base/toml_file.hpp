// Reads TOML, with errors that give the file and line.
#pragma once

#define TOML_HEADER_ONLY 0
#define TOML_ENABLE_FORMATTERS 0
// Some of toml++'s assertions fail on malformed text, such as "[=", just before it reports the
// error. They must not abort. Nor may they become optimiser assumptions, as they do under NDEBUG.
#define TOML_ASSERT(expression) static_assert(true)
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include <filesystem>
#include <optional>

#include "oprack/sdk/error.hpp"

namespace oprack::core {

std::string read_toml_text(const std::filesystem::path& file);
// `file` is for messages.
toml::table parse_toml(std::string_view text, const std::filesystem::path& file);
inline toml::table read_toml(const std::filesystem::path& file) {
  return parse_toml(read_toml_text(file), file);
}

// Such as "chain.toml, line 4".
std::string line_of(const toml::source_region& place);

template <class... Parts>
[[noreturn]] void fail_at(const toml::source_region& place, const Parts&... parts) {
  sdk::invalid_argument(line_of(place), ": ", parts...);
}

// A string, number or boolean as it would be typed on the command line; empty for other nodes.
std::optional<std::string> scalar_text(const toml::node& node);

// A message for each of the first few keys of `table` that are not among `known`.
std::vector<std::string> unknown_keys(const toml::table& table,
                                      std::initializer_list<std::string_view> known,
                                      std::string_view owner);

}  // namespace oprack::core
