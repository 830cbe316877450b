// The settings in force: the API's options over the environment over the configuration file.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "oprack/runtime.h"

namespace oprack::core {

class Settings {
 public:
  explicit Settings(const oprack_options& options);

  // Null if the key is not set.
  const char* find(std::string_view key) const;
  bool is_on(std::string_view key) const;
  // 0 if the key is not set.
  int count(std::string_view key) const;
  std::vector<std::string_view> words(std::string_view key) const;
  // Every pack that a setting names or belongs to, in lower case.
  std::set<std::string_view> named_packs() const;
  oprack_log_level log_level() const;

  // Absolute, in search order.
  const std::vector<std::filesystem::path>& named_pack_folders() const { return named_folders_; }
  const std::vector<std::filesystem::path>& default_pack_folders() const {
    return default_folders_;
  }

 private:
  void read_options(const oprack_options& options);
  void read_environment();
  void read_file(const std::filesystem::path& file);
  // The first value that a key is offered stays. Relative paths start from `base`.
  void offer(std::string_view key, std::string_view value, const std::filesystem::path& base = {});

  std::map<std::string, std::string, std::less<>> values_;
  std::vector<std::filesystem::path> named_folders_;
  std::vector<std::filesystem::path> default_folders_;
};

}  // namespace oprack::core
