// Reads the numbers that Linux publishes under /proc and /sys.
#pragma once

#include <filesystem>
#include <limits>
#include <vector>

namespace oprack::core {

inline constexpr double unlimited = std::numeric_limits<double>::infinity();

// Returns the `nth` number in a file, or `unlimited` if that is missing, "max" or negative.
double number_in(const std::filesystem::path& file, int nth = 0);

// Sums the numbers on the lines that begin with these keys. Returns `unlimited` if no line does.
double sum_in(const std::filesystem::path& file, std::initializer_list<std::string_view> keys);

// The folders of the process's control groups and their parents: those of version 2, and those of
// version 1 for the controller. Some may not exist.
std::vector<std::filesystem::path> control_groups(std::string_view controller,
                                                  const std::filesystem::path& root = "/");

}  // namespace oprack::core
