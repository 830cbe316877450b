// Asks the processor and the kernel.
#include "device/cpu/processor.hpp"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace oprack::core {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

// Each adds features to those before it.
struct Level {
  std::string_view variant;
  std::vector<std::pair<std::string_view, bool>> features;
};

#ifdef __x86_64__

std::vector<Level> levels() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &c, &d);
#define OPRACK_FEATURE(name) \
  { name, __builtin_cpu_supports(name) != 0 }
  return {{"baseline", {}},
          {"avx2",
           {OPRACK_FEATURE("avx2"),
            OPRACK_FEATURE("fma"),
            {"f16c", (c & bit_F16C) != 0},
            OPRACK_FEATURE("bmi2")}},
          {"avx512",
           {OPRACK_FEATURE("avx512f"), OPRACK_FEATURE("avx512vl"), OPRACK_FEATURE("avx512dq"),
            OPRACK_FEATURE("avx512bw")}}};
#undef OPRACK_FEATURE
}

std::string model_name() {
  unsigned brand[13] = {};
  for (unsigned part = 0; part < 3; ++part) {
    unsigned* at = brand + 4 * part;
    __get_cpuid(0x80000002 + part, at, at + 1, at + 2, at + 3);
  }
  return std::string(sdk::trim(reinterpret_cast<const char*>(brand)));
}

#elif defined(__aarch64__)

std::vector<Level> levels() { return {{"neon", {{"neon", true}}}}; }
std::string model_name() { return "aarch64"; }

#else

std::vector<Level> levels() { return {{"baseline", {}}}; }
std::string model_name() { return "unknown"; }

#endif

std::string features_up_to(std::string_view variant) {
  std::vector<std::string_view> present;
  std::vector<std::string_view> missing;
  std::vector<std::string_view> variants;
  for (const Level& level : levels()) {
    for (const auto& [name, is_present] : level.features) {
      (is_present ? present : missing).push_back(name);
    }
    variants.push_back(level.variant);
    if (level.variant == variant) break;
  }
  if (!variant.empty() && variants.back() != variant) {
    sdk::invalid_argument("cpu_variant must be one of ", sdk::join(variants), "; not '", variant,
                          "'");
  }
  if (!variant.empty() && !missing.empty()) {
    sdk::fail(OPRACK_NOT_FOUND, "cpu_variant is ", variant, ", but this processor lacks ",
              sdk::join(missing));
  }
  return sdk::join(present, " ");
}

// The `nth` number in a file; unlimited if there is none, or it is "max" or negative.
double number_in(const fs::path& file, int nth = 0) {
  std::ifstream stream(file);
  int64_t number = -1;
  for (int i = 0; i <= nth; ++i) stream >> number;
  return stream && number > 0 ? static_cast<double>(number) : unlimited;
}

double cores_in(double quota, double period) {
  return std::isfinite(period) ? quota / period : unlimited;
}

struct Limits {
  double cores = unlimited;
  double memory_bytes = unlimited;
};

// The tightest limits of the process's control group and its parents, in version 1 or 2.
Limits container_limits() {
  const fs::path root = "/sys/fs/cgroup";
  Limits limits{
      cores_in(number_in(root / "cpu/cpu.cfs_quota_us"), number_in(root / "cpu/cpu.cfs_period_us")),
      number_in(root / "memory/memory.limit_in_bytes")};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (fs::path group = line.substr(4);; group = group.parent_path()) {
      const fs::path cpu = root / group / "cpu.max";
      limits.cores = std::min(limits.cores, cores_in(number_in(cpu), number_in(cpu, 1)));
      limits.memory_bytes = std::min(limits.memory_bytes, number_in(root / group / "memory.max"));
      if (!group.has_relative_path()) break;
    }
  }
  return limits;
}

int cores_in_mask() {
  cpu_set_t mask[8];  // room for 8192 cores
  if (sched_getaffinity(0, sizeof mask, mask) != 0) return get_nprocs();
  return CPU_COUNT_S(sizeof mask, mask);
}

// The kernel gives what one core can reach, where sysconf() may give the whole package's.
std::array<uint64_t, 3> data_cache_sizes() {
  std::array<uint64_t, 3> sizes{};
  for (int index = 0; index < 8; ++index) {
    const fs::path cache = sdk::concat("/sys/devices/system/cpu/cpu0/cache/index", index);
    const double level = number_in(cache / "level");
    if (level > sizes.size()) break;
    std::string type;
    std::ifstream(cache / "type") >> type;
    const double kibibytes = number_in(cache / "size");
    if (type != "Instruction" && std::isfinite(kibibytes)) {
      sizes[static_cast<size_t>(level) - 1] = static_cast<uint64_t>(kibibytes) << 10;
    }
  }
  const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 0) sizes[i] = std::max(sysconf(names[i]), 0L);
  }
  return sizes;
}

}  // namespace

Processor probe_processor(std::string_view variant) {
  const Limits limits = container_limits();
  struct sysinfo memory {};
  sysinfo(&memory);
  const double installed =
      static_cast<double>(memory.totalram + memory.totalswap) * memory.mem_unit;
  return {model_name(), features_up_to(variant),
          static_cast<int>(std::clamp<double>(std::ceil(limits.cores), 1, cores_in_mask())),
          static_cast<uint64_t>(std::min(installed, limits.memory_bytes)), data_cache_sizes()};
}

}  // namespace oprack::core
