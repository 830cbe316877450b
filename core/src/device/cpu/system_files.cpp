// Reads the numbers that Linux publishes under /proc and /sys.
#include "device/cpu/system_files.hpp"

#include <fstream>

#include "oprack/sdk/text.hpp"

namespace oprack::core {

namespace fs = std::filesystem;

double number_in(const fs::path& file, int nth) {
  std::ifstream stream(file);
  int64_t number = -1;
  for (int i = 0; i <= nth; ++i) stream >> number;
  return stream && number >= 0 ? static_cast<double>(number) : unlimited;
}

double sum_in(const fs::path& file, std::initializer_list<std::string_view> keys) {
  std::ifstream stream(file);
  double sum = 0;
  size_t found = 0;
  for (std::string line; found < keys.size() && std::getline(stream, line);) {
    const std::string_view key = std::string_view(line).substr(0, line.find(' '));
    if (!sdk::contains(keys, key)) continue;
    sum += static_cast<double>(std::strtoull(line.c_str() + key.size(), nullptr, 10));
    ++found;
  }
  return found > 0 ? sum : unlimited;
}

std::vector<fs::path> control_groups(std::string_view controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is NUMBER:CONTROLLERS:/PATH, with no controllers in version 2.
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':') + 1;
    const size_t last = line.find(":/", first);
    if (last == std::string::npos) continue;
    const std::string controllers = line.substr(first, last - first);
    if (!controllers.empty() && !sdk::contains(sdk::split(controllers, ','), controller)) continue;
    // No path may end in a slash: libstdc++ crashes if an allocation fails as it appends to one.
    fs::path mount = root / "sys/fs/cgroup";
    if (!controllers.empty()) mount /= controller;
    for (fs::path group = line.substr(last + 2); group.has_relative_path();
         group = group.parent_path()) {
      folders.push_back(mount / group);
    }
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace oprack::core
