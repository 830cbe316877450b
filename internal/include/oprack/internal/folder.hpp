// Lists a folder. libstdc++'s directory_iterator would end the process if an allocation failed.
#pragma once

#include <dirent.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace oprack::internal {

// Returns the names in no particular order, without "." and "..".
inline std::vector<std::string> names_in(const std::string& folder, std::error_code& problem) {
  struct Closer {
    void operator()(DIR* open) const { closedir(open); }
  };
  std::vector<std::string> names;
  const std::unique_ptr<DIR, Closer> listing(opendir(folder.c_str()));
  while (listing) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (!entry) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  problem.assign(errno, std::generic_category());
  return names;
}

}  // namespace oprack::internal
