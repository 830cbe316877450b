// Screens a TOML text in one pass, without recursion.
#include "base/toml_screen.hpp"

#include <algorithm>
#include <vector>

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

// toml++ recurses for each bracket, and for each part of a dotted key.
constexpr int most_levels = 64;
// toml++ looks up headers and dotted keys by linear search.
constexpr int most_tables = 65'536;

bool is_ascii(char letter) { return static_cast<unsigned char>(letter) < 0x80; }

class Screen {
 public:
  explicit Screen(std::string_view text) : rest_(text) {}

  // Stops at the first fault.
  void run() {
    if (rest_.starts_with("\xff\xfe") || rest_.starts_with("\xfe\xff") ||
        sdk::contains(rest_.substr(0, 2), '\0')) {
      sdk::invalid_argument("the file is UTF-16 or is not text; save it as UTF-8");
    }
    take("\xef\xbb\xbf");
    while (!rest_.empty()) {
      if (rest_.front() == '#') {
        skip_until("\n");
      } else if (rest_.front() == '"' || rest_.front() == '\'') {
        // toml++ would not treat this as a string, and so could meet non-ASCII text outside one.
        if (is_in_bare_value_) sdk::invalid_argument("text goes in quotes from its first letter");
        skip_string();
      } else {
        refuse_unless_ascii();
        follow_values(rest_.front());
        count(rest_.front());
        rest_.remove_prefix(1);
      }
    }
  }

  size_t bytes_left() const { return rest_.size(); }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  void skip_until(std::string_view stops) {
    rest_.remove_prefix(std::min(rest_.find_first_of(stops), rest_.size()));
  }
  void skip_over(std::string_view letters) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(letters), rest_.size()));
  }

  // TOML allows only ASCII outside strings and comments. toml++ 3.3 and 3.4 reach
  // __builtin_unreachable() when they test whether a letter such as é is white space.
  void refuse_unless_ascii() const {
    if (is_ascii(rest_.front())) return;
    for (const std::string_view quote : {"‘", "’", "“", "”", "„", "«", "»"}) {
      if (!rest_.starts_with(quote)) continue;
      sdk::invalid_argument(quote, " is a typographic quote; write a straight one, \"");
    }
    if (rest_.starts_with("\u00a0")) {
      sdk::invalid_argument("there is a no-break space; write a plain one");
    }
    sdk::invalid_argument("a character that is not ASCII must be in quotes, even in a key");
  }

  void skip_string() {
    const std::string quote(1, rest_.front());
    const std::string three_quotes(3, rest_.front());
    const bool is_long = take(three_quotes);
    if (!is_long) take(quote);
    const std::string stops = quote + (quote == "\"" ? "\\" : "") + (is_long ? "" : "\n");
    for (skip_until(stops); !rest_.empty() && rest_.front() != '\n'; skip_until(stops)) {
      if (take("\\")) {
        skip_escape(is_long);
      } else if (is_long && take(three_quotes)) {
        return skip_over(quote);  // its last two letters may be quotes too
      } else if (take(quote) && !is_long) {
        return;
      }
    }
  }

  void skip_escape(bool is_in_long_string) {
    if (take("\\") || take("\"")) return;
    if (rest_.starts_with("u0000") || rest_.starts_with("U00000000")) {
      sdk::invalid_argument("text must not hold a null character");
    }
    if (!is_in_long_string) return;
    // After a line-ending backslash, toml++ tests for white space in the same way.
    skip_over(" \t\r\n");
    if (rest_.empty() || is_ascii(rest_.front())) return;
    sdk::invalid_argument("after a backslash, write a character that is not ASCII as \\uXXXX");
  }

  // A bare value is one without quotes, such as a number.
  void follow_values(char letter) {
    const bool ends_word = sdk::contains(std::string_view(" \t\r\n,]}"), letter);
    const bool opens = letter == '[' || letter == '{';
    is_in_bare_value_ = !ends_word && (is_in_bare_value_ || (!is_at_key_ && !opens));
    if (letter == '=') is_at_key_ = false;
    if (letter == '{' || (letter == '\n' && brackets_.empty())) is_at_key_ = true;
    if (letter == ',') is_at_key_ = brackets_.empty() || brackets_.back().letter == '{';
  }

  void count(char letter) {
    if (letter == '.') ++dots_;
    if (letter == '=' || (letter == ']' && !is_in_value_)) tables_ += dots_;
    if (letter == '=') is_in_value_ = true;
    if (letter == '[' && !is_in_value_ && brackets_.empty()) ++tables_;
    if (letter == '[' || letter == '{') brackets_.push_back({letter, level() + 1});
    if ((letter == ']' || letter == '}') && !brackets_.empty()) brackets_.pop_back();
    if (letter == '\n' && brackets_.empty()) is_in_value_ = false;
    if (sdk::contains(std::string_view("[]{},\n"), letter)) dots_ = 0;

    if (level() > most_levels) {
      sdk::invalid_argument("keys, tables and lists are nested past the limit of ", most_levels,
                            " levels");
    }
    if (tables_ > most_tables) {
      sdk::invalid_argument("the file is past the limit of ", most_tables,
                            " table headers and dots in keys");
    }
  }

  int level() const { return (brackets_.empty() ? 0 : brackets_.back().level) + dots_; }

  struct Bracket {
    char letter;
    int level;  // the nesting level inside the bracket
  };

  std::string_view rest_;
  std::vector<Bracket> brackets_;  // the open brackets
  int dots_ = 0;                   // in the current key and its value
  bool is_in_value_ = false;       // in the value of a key that begins a line
  bool is_at_key_ = true;
  bool is_in_bare_value_ = false;
  int tables_ = 0;
};

}  // namespace

std::optional<TomlFault> screen_toml(std::string_view text) {
  Screen screen(text);
  try {
    screen.run();
    return std::nullopt;
  } catch (const sdk::Error& error) {
    const auto breaks = std::count(text.begin(), text.end() - screen.bytes_left(), '\n');
    return TomlFault{static_cast<uint32_t>(breaks + 1), error.what()};
  }
}

}  // namespace oprack::core
