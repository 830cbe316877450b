// The options of a graph or a step, written as key=value:key=value.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace oprack::core::graph {

enum class Option { early_start, split_mode, debug_sync_all, profiling, fusion };

class Options {
 public:
  // Keys that the text does not name keep their values. A failure changes none.
  void set(std::string_view text);

  std::optional<int> given(Option option) const { return values_[static_cast<int>(option)]; }
  // The value that is set here, else in `outer`, else the default.
  int value(Option option, const Options& outer = {}) const;

 private:
  std::array<std::optional<int>, 5> values_;
};

}  // namespace oprack::core::graph
