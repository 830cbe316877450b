// Finds the packs that are built for these tests, and makes runtimes that see only those.
#pragma once

#include <filesystem>

#include "support/arrays.hpp"

namespace oprack::test {

inline std::filesystem::path built_pack(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "core_packs" / name;
}

// Puts a copy of a built pack in place of whatever is in `folder`.
inline std::filesystem::path install(const std::string& pack, const std::filesystem::path& folder) {
  std::filesystem::remove_all(folder);
  std::filesystem::copy(built_pack(pack), folder);
  return folder;
}

inline Options isolated(const std::vector<std::string>& pack_paths, Options options = {}) {
  options.pack_paths = pack_paths;
  options.flags = OPRACK_IGNORE_ENVIRONMENT | OPRACK_NO_DEFAULT_PACKS;
  return options;
}

inline Runtime probe_runtime(const Options& options = {}) {
  return Runtime(isolated({built_pack("probe")}, options));
}

inline Tensor floats(const Runtime& owner, const std::vector<float>& values) {
  Tensor tensor(owner.device(), OPRACK_F32, {std::ssize(values)});
  std::copy(values.begin(), values.end(), tensor.data<float>());
  return tensor;
}

}  // namespace oprack::test
