// Walks the pack path.
#include "pack/discovery.hpp"

#include <set>

#include "oprack/internal/folder.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder, std::error_code& problem) {
  std::vector<fs::path> entries;
  for (const std::string& name : internal::names_in(folder, problem)) {
    if (!name.starts_with('.')) entries.push_back(folder / name);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

bool has_manifest(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / manifest_name, ignored);
}

bool has_libraries(const fs::path& folder) {
  std::error_code ignored;
  const auto entries = entries_of(folder, ignored);
  return std::any_of(entries.begin(), entries.end(),
                     [](const fs::path& entry) { return entry.extension() == ".so"; });
}

std::vector<fs::path> pack_folders_in(const fs::path& folder, std::error_code& problem) {
  if (has_manifest(folder)) return {folder};
  std::vector<fs::path> found = entries_of(folder, problem);
  std::erase_if(found, [](const fs::path& at) { return !has_manifest(at) && !has_libraries(at); });
  return found;
}

// Whether "name" or "name@version" means this pack.
bool is_named_by(const Pack& pack, std::string_view entry) {
  const size_t at = entry.find('@');
  return entry.substr(0, at) == sdk::lower_case(pack.name) &&
         (at == std::string_view::npos ||
          parse_version(entry.substr(at + 1)) == parse_version(pack.version));
}

std::string exclusion(const Pack& pack, const Settings& settings) {
  for (const std::string_view entry : settings.words("disable")) {
    if (is_named_by(pack, entry)) return sdk::concat("the settings disable ", entry);
  }
  for (const std::string_view entry : settings.words("pin")) {
    if (entry.starts_with(sdk::lower_case(pack.name) + "@") && !is_named_by(pack, entry)) {
      return sdk::concat("the settings pin ", entry);
    }
  }
  return {};
}

// Of the usable packs of one name the newest wins, and of equals the first.
void skip_losers(std::vector<Pack>& packs) {
  std::map<std::string, const Pack*> winners;
  for (const Pack& pack : packs) {
    if (!pack.skipped.empty()) continue;
    const Pack*& winner = winners[pack.name];
    if (!winner || parse_version(pack.version) > parse_version(winner->version)) winner = &pack;
  }
  for (Pack& pack : packs) {
    if (!pack.skipped.empty() || winners[pack.name] == &pack) continue;
    const Pack& winner = *winners[pack.name];
    const bool is_tie = parse_version(winner.version) == parse_version(pack.version);
    pack.skipped = sdk::concat("version ", winner.version, " in ", winner.folder.string(),
                               is_tie ? " comes first on the pack path" : " is newer");
  }
}

// It is no error, since one file may serve machines that have different packs.
void report_absent_packs(const std::vector<Pack>& packs, const Settings& settings, const Log& log) {
  std::set<std::string, std::less<>> present;
  for (const Pack& pack : packs) present.insert(sdk::lower_case(pack.name));
  for (const std::string_view name : settings.named_packs()) {
    if (present.contains(name)) continue;
    log.write(OPRACK_LOG_WARNING, "the settings name the pack '", name, "', which is not installed",
              sdk::suggestion(name, present));
  }
}

}  // namespace

Discovery discover_packs(const Settings& settings, const Log& log) {
  Discovery found{settings.named_pack_folders(), {}};
  const auto& defaults = settings.default_pack_folders();
  found.folders.insert(found.folders.end(), defaults.begin(), defaults.end());

  std::set<fs::path> seen;
  for (const fs::path& folder : found.folders) {
    std::error_code problem;
    const fs::path real_folder = fs::canonical(folder, problem);
    for (const fs::path& at :
         problem ? std::vector<fs::path>() : pack_folders_in(real_folder, problem)) {
      if (!seen.insert(at).second) continue;
      Pack& pack = found.packs.emplace_back(read_pack(at, log));
      if (pack.skipped.empty()) pack.skipped = exclusion(pack, settings);
    }
    if (problem && !sdk::contains(defaults, folder)) {
      log.write(OPRACK_LOG_WARNING, "cannot search ", folder.string(),
                " for packs: ", problem.message());
    }
  }
  skip_losers(found.packs);
  report_absent_packs(found.packs, settings, log);
  for (const Pack& pack : found.packs) {
    log.write(pack.skipped.empty() ? OPRACK_LOG_DEBUG : OPRACK_LOG_INFO, "pack ", pack.name, " in ",
              pack.folder.native(),
              pack.skipped.empty() ? " is in use" : " is skipped: ", pack.skipped);
  }
  return found;
}

}  // namespace oprack::core
