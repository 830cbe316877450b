// Whether the long forms of the tests were asked for.
#pragma once

#include <cstdlib>
#include <string_view>

namespace oprack::test {

inline bool wants_slow_tests() {
  const char* setting = std::getenv("OPRACK_TEST_SLOW");
  return setting && setting == std::string_view("1");
}

}  // namespace oprack::test
