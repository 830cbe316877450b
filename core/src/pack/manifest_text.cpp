// Splits a manifest into sections and entries. The null after the text ends every search.
#include "pack/manifest_text.hpp"

#include <charconv>
#include <cstring>

#include "io/scanner.hpp"

namespace oprack::core {

const ManifestText::Entry* ManifestText::Section::find(std::string_view key) const {
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found == entries.end() ? nullptr : &*found;
}

ManifestText::ManifestText(std::string file, std::string text)
    : file_(std::move(file)), text_(std::move(text)), sections_{{1, {}, {}}} {
  for (skip_empty_lines(); at_ < text_.size(); skip_empty_lines()) {
    const int line = line_;
    if (next() == '[') {
      sections_.push_back({line, take_until("#\n"), {}});
      if (!sections_.back().header.ends_with(']')) expected("]");
      continue;
    }
    const std::string_view key = take('"') ? take_string() : take_until("=#\n");
    skip_blanks();
    if (!take('=')) expected("=");
    skip_blanks();
    sections_.back().entries.push_back({line, key, take_value()});
    if (!take_until("#\n").empty()) expected("the end of the line");
  }
}

bool ManifestText::take(char wanted) {
  if (next() != wanted) return false;
  ++at_;
  return true;
}

void ManifestText::skip_blanks() {
  while (next() == ' ' || next() == '\t' || next() == '\r') ++at_;
}

void ManifestText::skip_empty_lines() {
  for (;; ++line_) {
    skip_blanks();
    if (next() == '#') take_until("\n");
    if (!take('\n')) return;
  }
}

std::string_view ManifestText::take_until(const char* stops) {
  const std::string_view taken(&text_[at_], std::strcspn(&text_[at_], stops));
  at_ += taken.size();
  return sdk::trim(taken);
}

// From after its opening quote. Escapes are undone in place, which only shortens it.
std::string_view ManifestText::take_string() {
  char* const start = &text_[at_];
  for (char* end = start;; *end++ = take_escape()) {
    const size_t length = std::strcspn(&text_[at_], "\"\\\n");
    if (end != &text_[at_]) std::memmove(end, &text_[at_], length);
    end += length;
    at_ += length;
    if (take('"')) return {start, end};
    if (!take('\\')) expected("a closing quote");
  }
}

char ManifestText::take_escape() {
  constexpr size_t digit_count = 4;
  if (next() == '"' || next() == '\\') return text_[at_++];
  if (take('u') && text_.size() - at_ >= digit_count) {
    const char* const digits = &text_[at_];
    unsigned code = 0;
    at_ += digit_count;
    if (std::from_chars(digits, &text_[at_], code, 16).ptr == &text_[at_] && code < 0x80) {
      return static_cast<char>(code);
    }
  }
  expected(R"(one of the escapes \", \\ and \u0000 to \u007f)");
}

ManifestText::Value ManifestText::take_value() {
  if (take('"')) return take_string();
  if (take('[')) {
    List items;
    for (skip_empty_lines(); take('"'); skip_empty_lines()) {
      items.push_back(take_string());
      skip_empty_lines();
      if (!take(',')) break;
    }
    if (!take(']')) expected("a string or ]");
    return items;
  }
  const std::string_view word = take_until("#\n");
  if (word.empty()) expected("a value");
  if (word == "true" || word == "false") return word == "true";
  if (const auto number = io::parse_integer<int64_t>(word)) return *number;
  return {};
}

void ManifestText::expected(const char* what) const {
  sdk::invalid_argument("it is half-copied or damaged: ", file_, ", line ", line_, ": expected ",
                        what);
}

}  // namespace oprack::core
