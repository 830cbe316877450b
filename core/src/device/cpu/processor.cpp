// Reads the processor's features, caches and quota from CPUID and from Linux.
#include "device/cpu/processor.hpp"

#include <unistd.h>

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "device/cpu/affinity.hpp"
#include "device/cpu/system_files.hpp"
#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace oprack::core {
namespace {

namespace fs = std::filesystem;

// Each level adds its features to those of the levels before it.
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

double cores_in(double quota, double period) {
  return std::isfinite(period) && period > 0 ? quota / period : unlimited;
}

// The tightest quota of the process's control groups.
double cores_in_quota() {
  double cores = unlimited;
  for (const fs::path& group : control_groups("cpu")) {
    cores = std::min(
        {cores, cores_in(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1)),
         cores_in(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"))});
  }
  return cores;
}

// Linux gives the sizes that one core can reach, whereas sysconf() may give the whole package's.
std::array<uint64_t, 3> data_cache_sizes() {
  std::array<uint64_t, 3> sizes{};
  for (int index = 0; index < 8; ++index) {
    const fs::path cache = sdk::concat("/sys/devices/system/cpu/cpu0/cache/index", index);
    const double level = number_in(cache / "level");
    if (level < 1 || level > sizes.size()) break;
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
  return {model_name(), features_up_to(variant),
          static_cast<int>(std::clamp<double>(std::ceil(cores_in_quota()), 1,
                                              ProcessorSet::of_process().count())),
          data_cache_sizes()};
}

}  // namespace oprack::core
