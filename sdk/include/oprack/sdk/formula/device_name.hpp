// The pack's GPU source, and the names by which its functions are called there.
#pragma once

#include "oprack/sdk/formula/dtype_set.hpp"

namespace oprack::sdk::detail {

// The pack's formula files after preprocessing. oprack_add_pack() defines it.
extern const char device_source[];

template <class T>
constexpr std::string_view type_name() {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("T = ") + 4);
  return name.substr(0, name.find_first_of(";]"));
}

struct DeviceName {
  char text[256] = {};
  size_t size = 0;

  // Appends a piece of a name, without its unnamed namespaces, which name lookup does not need.
  constexpr DeviceName& add(std::string_view piece) {
    while (!piece.empty()) {
      if (piece.starts_with("{anonymous}") || piece.starts_with("(anonymous namespace)")) {
        piece.remove_prefix(piece.find("::") + 2);
      } else {
        text[size++] = piece.front();
        piece.remove_prefix(1);
      }
    }
    return *this;
  }

  constexpr DeviceName& add(oprack_dtype dtype) {
    return add("oprack::sdk::")
        .add(dtype == OPRACK_BOOL ? "boolean" : named_dtypes[index_of(dtype)].name);
  }

  constexpr DeviceName& add(int number) {
    if (number > 9) add(number / 10);
    text[size++] = static_cast<char>('0' + number % 10);
    return *this;
  }

  // Builds the text `function<arguments...>`.
  template <class First, class... Rest>
  static constexpr DeviceName of(std::string_view function, First first, Rest... rest) {
    DeviceName name;
    name.add("oprack::sdk::detail::").add(function).add("<").add(first);
    (name.add(", ").add(rest), ...);
    return name.add(">");
  }
};

template <class Function, class S, int input_count, int scalar_count>
inline constexpr DeviceName application_name = DeviceName::of("apply_to_element",
                                                              type_name<Function>(), dtype_of<S>,
                                                              input_count, scalar_count);

template <class From, class To>
inline constexpr DeviceName conversion_name = DeviceName::of("convert_element", dtype_of<From>,
                                                             dtype_of<To>);

}  // namespace oprack::sdk::detail
