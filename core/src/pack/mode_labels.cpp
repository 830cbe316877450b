// Converts mode labels between their forms.
#include "pack/mode_labels.hpp"

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

bool is_letter(int64_t code) {
  return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z');
}

}  // namespace

Modes parse_modes(const char* attribute, std::string_view text) {
  // Room for the most operands at the highest rank, with a blank after each label.
  constexpr size_t longest_text = 2048;
  if (text.size() > longest_text) {
    sdk::invalid_argument(attribute, " has ", text.size(), " characters, but the limit is ",
                          longest_text);
  }
  const auto refuse = [&](const auto&... cause) {
    sdk::invalid_argument(attribute, " is '", text, "', ", cause...);
  };
  if (text.ends_with('-')) {
    refuse(
        "which ends in '-': the shell took '>' for a redirection; quote the value, or write ':' "
        "for '->'");
  }
  const size_t arrow = std::min(text.find("->"), text.find(':'));
  if (arrow == std::string_view::npos) refuse("which lacks '->' or ':' before the output's labels");

  Modes modes;
  for (const auto side :
       {text.substr(0, arrow), text.substr(arrow + (text[arrow] == ':' ? 1 : 2))}) {
    for (const std::string_view operand : sdk::split(side, ',')) {
      Labels& labels = modes.emplace_back();
      for (const char letter : operand) {
        if (letter == ' ') continue;
        if (!is_letter(letter)) refuse("but a label must be a letter from a to z or A to Z");
        labels.push_back(letter);
      }
    }
  }
  return modes;
}

std::vector<int64_t> flatten_modes(const Modes& modes) {
  std::vector<int64_t> items;
  for (const Labels& labels : modes) {
    items.push_back(std::ssize(labels));
    items.insert(items.end(), labels.begin(), labels.end());
  }
  return items;
}

Modes unflatten_modes(std::span<const int64_t> items) {
  Modes modes;
  while (!items.empty()) {
    const int64_t count = items.front();
    if (count < 0 || count >= std::ssize(items)) {
      sdk::invalid_argument("the modes count ", count, " labels where ", items.size() - 1,
                            " are left");
    }
    modes.emplace_back(items.begin() + 1, items.begin() + 1 + count);
    items = items.subspan(1 + count);
  }
  return modes;
}

std::string modes_text(const Modes& modes) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  Labels seen;
  std::string text;
  for (size_t operand = 0; operand < modes.size(); ++operand) {
    if (operand > 0) text += operand + 1 == modes.size() ? "->" : ",";
    for (const int64_t label : modes[operand]) {
      if (!sdk::contains(seen, label)) seen.push_back(label);
      if (seen.size() > letters.size()) {
        sdk::unsupported("a step has at most ", letters.size(), " mode labels");
      }
      text += letters[std::ranges::find(seen, label) - seen.begin()];
    }
  }
  return text;
}

std::string label_text(int64_t label) {
  return is_letter(label) ? sdk::concat("'", static_cast<char>(label), "'") : sdk::concat(label);
}

std::string labels_text(const Labels& labels) {
  if (std::all_of(labels.begin(), labels.end(), is_letter)) {
    return "'" + std::string(labels.begin(), labels.end()) + "'";
  }
  std::vector<std::string> numbers;
  numbers.reserve(labels.size());
  for (const int64_t label : labels) numbers.push_back(std::to_string(label));
  return "(" + sdk::join(numbers) + ")";
}

}  // namespace oprack::core
