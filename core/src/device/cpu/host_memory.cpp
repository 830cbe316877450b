// Checks each large block against the memory that the machine and the control groups have left.
#include "device/cpu/host_memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "device/cpu/system_files.hpp"
#include "oprack/sdk/error.hpp"

namespace oprack::core {
namespace {

constexpr uint64_t huge_page_bytes = 2 << 20;
// From this size on, asking the kernel costs little compared with touching the pages.
constexpr uint64_t least_large_bytes = 2 * huge_page_bytes;

// Room for a block's page tables, and for the small allocations that come after it.
uint64_t margin_for(uint64_t bytes) { return bytes / 256 + (16 << 20); }

void* aligned(uint64_t alignment, uint64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    sdk::fail(OPRACK_OUT_OF_MEMORY, "the system has no more memory for this process");
  }
  return memory;
}

// The bytes of a page-aligned block that are not resident, or 0 if the kernel does not tell.
uint64_t absent_bytes(void* memory, uint64_t bytes) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  std::array<unsigned char, 4096> states{};
  uint64_t absent = 0;
  for (uint64_t done = 0; done < bytes / page; done += states.size()) {
    const uint64_t count = std::min<uint64_t>(states.size(), bytes / page - done);
    if (mincore(static_cast<char*>(memory) + done * page, count * page, states.data()) != 0) break;
    absent += std::count_if(states.begin(), states.begin() + count,
                            [](unsigned char state) { return (state & 1) == 0; });
  }
  return absent * page;
}

}  // namespace

HostMemory::HostMemory(const std::filesystem::path& root) : meminfo_(root / "proc/meminfo") {
  struct sysinfo machine {};
  sysinfo(&machine);
  const double installed =
      static_cast<double>(machine.totalram + machine.totalswap) * machine.mem_unit;
  double total = installed;
  for (const std::filesystem::path& folder : control_groups("memory", root)) {
    for (const bool is_version_1 : {false, true}) {
      const double limit =
          number_in(folder / (is_version_1 ? "memory.limit_in_bytes" : "memory.max"));
      if (limit >= installed) continue;
      groups_.push_back({folder / (is_version_1 ? "memory.usage_in_bytes" : "memory.current"),
                         limit, is_version_1});
      total = std::min(total, limit);
    }
  }
  total_bytes_ = static_cast<uint64_t>(total);
}

double HostMemory::available_bytes() const {
  double available = std::min(1024 * sum_in(meminfo_, {"MemAvailable:", "SwapFree:"}),
                              static_cast<double>(total_bytes_));
  for (const Group& group : groups_) {
    // A group's usage includes cached files, which the kernel drops before it kills.
    const std::filesystem::path stat = group.usage_file.parent_path() / "memory.stat";
    const double cached = group.is_version_1
                              ? sum_in(stat, {"total_active_file", "total_inactive_file"})
                              : sum_in(stat, {"active_file", "inactive_file", "slab_reclaimable"});
    const double used = number_in(group.usage_file) - cached;
    if (std::isfinite(used)) available = std::min(available, group.limit - used);
  }
  return available;
}

uint64_t HostMemory::untouched_bytes() {
  uint64_t untouched = 0;
  for (auto block = promised_.begin(); block != promised_.end();) {
    const auto [memory, bytes] = *block;
    const uint64_t absent = absent_bytes(memory, bytes);
    // The end of a block whose size was rounded up is never touched.
    if (absent <= std::min(bytes / 8, huge_page_bytes)) {
      promised_bytes_ -= bytes;
      block = promised_.erase(block);
    } else {
      untouched += absent;
      ++block;
    }
  }
  return untouched;
}

void HostMemory::require_room(uint64_t bytes) {
  const auto wanted = static_cast<double>(bytes + margin_for(bytes));
  if (wanted + static_cast<double>(promised_bytes_) <= available_bytes()) return;
  // In this order, a page that is touched meanwhile is counted twice rather than never.
  const auto untouched = static_cast<double>(untouched_bytes());
  const double room = available_bytes() - untouched;
  if (wanted <= room) return;
  sdk::fail(OPRACK_OUT_OF_MEMORY, "only ", static_cast<uint64_t>(std::max(room, 0.0)), " of its ",
            total_bytes_, " bytes are available",
            room < static_cast<double>(bytes) ? "" : ", and some must stay free");
}

void* HostMemory::allocate(uint64_t bytes) {
  if (bytes < least_large_bytes) return aligned(256, bytes);
  const std::lock_guard lock(mutex_);
  require_room(bytes);
  std::unique_ptr<void, void (*)(void*)> block(aligned(huge_page_bytes, bytes), std::free);
  madvise(block.get(), bytes, MADV_HUGEPAGE);
  promised_.emplace(block.get(), bytes);
  promised_bytes_ += bytes;
  return block.release();
}

void HostMemory::free(void* memory) noexcept {
  // Small blocks rarely have this alignment, so they rarely take the lock.
  if (reinterpret_cast<uintptr_t>(memory) % huge_page_bytes == 0) {
    const std::lock_guard lock(mutex_);
    if (const auto block = promised_.extract(memory)) promised_bytes_ -= block.mapped();
    // The C library may keep the block in its heap, but the pages go back to the system.
    madvise(memory, malloc_usable_size(memory) / huge_page_bytes * huge_page_bytes, MADV_DONTNEED);
  }
  std::free(memory);
}

}  // namespace oprack::core
