// Allocates the CPU's memory, and refuses a large block that would not fit. Linux overcommits, so
// without this check the process would be killed when it touched the pages.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <vector>

namespace oprack::core {

class HostMemory {
 public:
  // /proc and /sys are looked for under `root`.
  explicit HostMemory(const std::filesystem::path& root = "/");

  // Includes swap, and is capped by the container's limit.
  uint64_t total_bytes() const { return total_bytes_; }

  // Aligned to 256 bytes. Throws if a large block would not fit in what is available now.
  void* allocate(uint64_t bytes);
  void free(void* memory) noexcept;

 private:
  // A control group that is tighter than the machine.
  struct Group {
    std::filesystem::path usage_file;
    double limit;
    bool is_version_1;
  };

  double available_bytes() const;
  void require_room(uint64_t bytes);
  uint64_t untouched_bytes();

  std::filesystem::path meminfo_;
  std::vector<Group> groups_;
  uint64_t total_bytes_ = 0;

  std::mutex mutex_;
  // The sizes of large blocks that are not yet known to be touched, which Linux does not count.
  std::map<void*, uint64_t> promised_;
  uint64_t promised_bytes_ = 0;
};

}  // namespace oprack::core
