// Small helpers for the word lists that descriptors hold, and for messages about names.
#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace oprack::sdk {

// The ABI lets many strings be null.
constexpr std::string_view or_empty(const char* text) { return text ? text : ""; }

constexpr std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

// Returns every piece between separators, including empty ones.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

// Returns the pieces that are not blank, trimmed.
inline std::vector<std::string_view> words(std::string_view text, char separator = ' ') {
  std::vector<std::string_view> pieces;
  for (const std::string_view piece : split(text, separator)) {
    if (!trim(piece).empty()) pieces.push_back(trim(piece));
  }
  return pieces;
}

template <class Items>
std::string join(const Items& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view gap;
  for (const auto& item : items) {
    text.append(gap).append(item);
    gap = separator;
  }
  return text;
}

template <class Items, class Item>
bool contains(const Items& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

// Changes only ASCII letters, whatever the host's locale.
constexpr char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}
inline std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = lower_case(letter);
  return lowered;
}

// The Damerau-Levenshtein distance, ignoring case.
inline size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t change = lower_case(a[i - 1]) != lower_case(b[j - 1]);
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// "; did you mean X?" for the known name that is nearest, or "" if none is near.
// A name with a dot also matches by its last part, so "gemm" finds "blas.gemm".
template <class Names>
std::string suggestion(std::string_view given, const Names& known) {
  constexpr size_t longest_name = 200;
  if (given.size() > longest_name) return {};
  const auto last_part = [](std::string_view name) { return name.substr(name.rfind('.') + 1); };
  std::string_view best;
  size_t best_distance = 2 * (1 + last_part(given).size() / 4) + 2;
  for (const auto& each : known) {
    const std::string_view name = each;
    const size_t distance = std::min(2 * edit_distance(given, name),
                                     2 * edit_distance(last_part(given), last_part(name)) + 1);
    if (distance < best_distance) {
      best = name;
      best_distance = distance;
    }
  }
  return best.empty() ? std::string() : "; did you mean " + std::string(best) + "?";
}

}  // namespace oprack::sdk
