// Reads the part of TOML that manifests are written in: headers, and keys with a string, an
// integer, a boolean or a list of strings. Start-up reads every manifest, and a parser of all of
// TOML is several times slower.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "oprack/sdk/error.hpp"

namespace oprack::core {

class ManifestText {
 public:
  using List = std::vector<std::string_view>;
  // A value of another type is passed over, to the end of its line.
  using Value = std::variant<std::monostate, std::string_view, int64_t, bool, List>;

  struct Entry {
    int line;
    std::string_view key;
    Value value;
  };

  struct Section {
    int line;
    std::string_view header;  // with its brackets; empty for the keys before the first
    std::vector<Entry> entries;

    // Null if it is missing.
    const Entry* find(std::string_view key) const;
  };

  // `file` is for messages.
  ManifestText(std::string file, std::string text);
  ManifestText(const ManifestText&) = delete;
  ManifestText& operator=(const ManifestText&) = delete;

  const std::vector<Section>& sections() const { return sections_; }

  template <class... Parts>
  [[noreturn]] void refuse(int line, const Parts&... parts) const {
    sdk::invalid_argument(file_, ", line ", line, ": ", parts...);
  }

 private:
  char next() const { return text_[at_]; }
  bool take(char wanted);
  void skip_blanks();
  void skip_empty_lines();
  std::string_view take_until(const char* stops);
  std::string_view take_string();
  char take_escape();
  Value take_value();
  [[noreturn]] void expected(const char* what) const;

  std::string file_;
  std::string text_;  // all views point into it
  size_t at_ = 0;
  int line_ = 1;
  std::vector<Section> sections_;
};

}  // namespace oprack::core
