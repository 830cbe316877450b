// The syntax of the names and versions of packs and operators.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <optional>

#include "oprack/sdk/text.hpp"

namespace oprack::core {

using Version = std::array<uint32_t, 3>;

// Whether the name starts with a letter and holds only letters, digits and `_`.
inline bool is_plain_name(std::string_view name) {
  const auto is_letter = [](char c) {
    return sdk::lower_case(c) >= 'a' && sdk::lower_case(c) <= 'z';
  };
  return !name.empty() && is_letter(name[0]) && std::all_of(name.begin(), name.end(), [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
  });
}

inline std::string_view pack_of(std::string_view op) { return op.substr(0, op.find('.')); }

// "1.2" reads as 1.2.0.
inline std::optional<Version> parse_version(std::string_view text) {
  const auto parts = sdk::split(text, '.');
  Version version{};
  if (parts.size() > version.size()) return std::nullopt;
  for (size_t i = 0; i < parts.size(); ++i) {
    const char* end = parts[i].data() + parts[i].size();
    const auto [stop, problem] = std::from_chars(parts[i].data(), end, version[i]);
    if (stop != end || problem != std::errc()) return std::nullopt;
  }
  return version;
}

}  // namespace oprack::core
