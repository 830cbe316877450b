// The expressions in which a schema states extents, such as "min(m,n)" or "$k/2+1".
// oprack/abi/schema.h gives their syntax.
#pragma once

#include <charconv>
#include <functional>
#include <optional>

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::internal {

// Splits a schema's `axes` at the commas that are outside parentheses.
inline std::vector<std::string_view> split_axes(std::string_view text) {
  std::vector<std::string_view> axes;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size()) depth += int{text[at] == '('} - int{text[at] == ')'};
    if (at < text.size() && (text[at] != ',' || depth > 0)) continue;
    const std::string_view axis = sdk::trim(text.substr(start, at - start));
    if (!axis.empty()) axes.push_back(axis);
    start = at + 1;
  }
  return axes;
}

// Empty if it is unknown.
using Extent = std::optional<int64_t>;
// Gives the value of `name` or `name[index]`. An attribute's name keeps its `$`.
using ExtentLookup = std::function<Extent(std::string_view name, std::optional<int64_t> index)>;

// A recursive-descent parser that evaluates as it reads.
class ExtentReader {
 public:
  ExtentReader(std::string_view text, const ExtentLookup& lookup)
      : text_(text), rest_(text), lookup_(lookup) {}

  Extent read() {
    const Extent value = sum(0);
    if (!sdk::trim(rest_).empty()) refuse("is not an expression");
    return value;
  }

 private:
  [[noreturn]] void refuse(const char* cause) const {
    sdk::invalid_argument("the extent '", text_, "' ", cause);
  }

  bool take(char symbol) {
    rest_ = sdk::trim(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }
  void expect(char symbol) {
    if (!take(symbol)) refuse("is not an expression");
  }

  Extent number() {
    rest_ = sdk::trim(rest_);
    int64_t value = 0;
    const auto [end, problem] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (problem != std::errc()) refuse("is not an expression");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  Extent combine(char symbol, Extent left, Extent right) const {
    if (!left || !right) return {};
    const int64_t a = *left;
    const int64_t b = *right;
    if (symbol == '/') {
      if (b <= 0) refuse("divides by a number that is not positive");
      return a / b - int{a % b < 0};
    }
    int64_t result = 0;
    const bool overflows = symbol == '+'   ? __builtin_add_overflow(a, b, &result)
                           : symbol == '-' ? __builtin_sub_overflow(a, b, &result)
                                           : __builtin_mul_overflow(a, b, &result);
    if (overflows) refuse("is too large");
    return result;
  }

  Extent sum(int depth) {
    constexpr int depth_limit = 16;
    if (depth > depth_limit) refuse("is nested too deeply");
    Extent value = product(depth);
    for (char symbol = 0; take(symbol = '+') || take(symbol = '-');) {
      value = combine(symbol, value, product(depth));
    }
    return value;
  }

  Extent product(int depth) {
    Extent value = term(depth);
    for (char symbol = 0; take(symbol = '*') || take(symbol = '/');) {
      value = combine(symbol, value, term(depth));
    }
    return value;
  }

  Extent term(int depth) {
    if (take('(')) {
      const Extent value = sum(depth + 1);
      expect(')');
      return value;
    }
    if (rest_.empty() || rest_.front() == '-' || (rest_.front() >= '0' && rest_.front() <= '9')) {
      return number();
    }
    const std::string_view name = rest_.substr(0, rest_.find_first_of("+-*/()[], "));
    if (name.empty()) refuse("is not an expression");
    rest_.remove_prefix(name.size());
    if ((name == "min" || name == "max") && take('(')) {
      const Extent a = sum(depth + 1);
      expect(',');
      const Extent b = sum(depth + 1);
      expect(')');
      if (!a || !b) return {};
      return name == "min" ? std::min(*a, *b) : std::max(*a, *b);
    }
    if (!take('[')) return lookup_(name, std::nullopt);
    const Extent index = number();
    expect(']');
    return lookup_(name, index);
  }

  std::string_view text_;
  std::string_view rest_;
  const ExtentLookup& lookup_;
};

// Throws for bad syntax and for overflow. The result is unknown if any name in it is.
inline Extent evaluate_extent(std::string_view text, const ExtentLookup& lookup) {
  return ExtentReader(text, lookup).read();
}

}  // namespace oprack::internal
