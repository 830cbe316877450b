// Searches the pack folders, and chooses one pack for each name.
#include "pack/discovery.hpp"

#include <set>

#include "oprack/internal/folder.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {
namespace {

namespace fs = std::filesystem;
using Source = PackFolder::Source;

std::vector<fs::path> entries_of(const fs::path& folder, std::error_code& problem) {
  std::vector<fs::path> entries;
  for (const std::string& name : internal::names_in(folder, problem)) {
    if (!name.starts_with('.')) entries.push_back(folder / name);
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

// fs::file_type::none if the folder cannot be read.
fs::file_type manifest_type(const fs::path& folder) {
  std::error_code ignored;
  return fs::status(folder / manifest_name, ignored).type();
}

bool has_libraries(const fs::path& folder) {
  std::error_code ignored;
  const auto entries = entries_of(folder, ignored);
  return std::any_of(entries.begin(), entries.end(),
                     [](const fs::path& entry) { return entry.extension() == ".so"; });
}

// A folder that has only libraries, or a subfolder that cannot be read, is listed so that the cause
// is reported.
std::vector<fs::path> pack_folders_in(const fs::path& folder, std::error_code& problem) {
  const fs::file_type own = manifest_type(folder);
  if (own != fs::file_type::not_found && own != fs::file_type::none) return {folder};
  std::vector<fs::path> found = entries_of(folder, problem);
  std::erase_if(found, [](const fs::path& at) {
    return manifest_type(at) == fs::file_type::not_found && !has_libraries(at);
  });
  if (found.empty() && has_libraries(folder)) return {folder};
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

// Among the usable packs of one name, the earliest source wins, then the newest version, then the
// first on the path. `packs` is in the order of their sources.
void skip_losers(std::vector<Pack>& packs, const std::vector<Source>& sources) {
  std::map<std::string, size_t> winners;
  for (size_t i = 0; i < packs.size(); ++i) {
    if (!packs[i].skipped.empty()) continue;
    size_t& best = winners.emplace(packs[i].name, i).first->second;
    const bool is_newer = parse_version(packs[i].version) > parse_version(packs[best].version);
    if (is_newer && sources[i] == sources[best]) best = i;
  }
  for (size_t i = 0; i < packs.size(); ++i) {
    Pack& pack = packs[i];
    if (!pack.skipped.empty() || winners[pack.name] == i) continue;
    const Pack& winner = packs[winners[pack.name]];
    const bool is_newer = parse_version(winner.version) > parse_version(pack.version);
    pack.skipped = sdk::concat("version ", winner.version, " in ", winner.folder.string(),
                               is_newer ? " is newer" : " comes first on the pack path");
  }
}

// A user who names a broken pack would otherwise run a later source's copy without knowing it.
void skip_replacements(std::vector<Pack>& packs, const std::vector<Source>& sources,
                       const std::vector<size_t>& broken) {
  for (const size_t i : broken) {
    for (size_t j = i + 1; j < packs.size(); ++j) {
      if (packs[j].name != packs[i].name || !packs[j].skipped.empty() || sources[j] == sources[i])
        continue;
      packs[j].skipped = sdk::concat("the copy in ", packs[i].folder.string(),
                                     " comes first on the pack path, although it cannot be used");
    }
  }
}

// This is only a warning, since one configuration file may serve machines with different packs.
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
  Discovery found;
  std::vector<Source> sources;  // by pack
  std::vector<size_t> broken;
  std::set<fs::path> seen;
  for (const auto& [folder, source] : settings.pack_folders()) {
    found.folders.push_back(folder);
    std::error_code problem;
    const fs::path real_folder = fs::canonical(folder, problem);
    for (const fs::path& at :
         problem ? std::vector<fs::path>() : pack_folders_in(real_folder, problem)) {
      if (!seen.insert(at).second) continue;
      Pack& pack = found.packs.emplace_back(read_pack(at, log));
      // A version that the settings exclude would not have run, even if it were whole.
      std::string excluded = pack.version.empty() ? "" : exclusion(pack, settings);
      if (!pack.skipped.empty() && excluded.empty()) broken.push_back(sources.size());
      if (pack.skipped.empty()) pack.skipped = std::move(excluded);
      sources.push_back(source);
    }
    const bool is_named = source != Source::installation;
    const bool is_absent =
        problem == std::errc::no_such_file_or_directory || problem == std::errc::not_a_directory;
    if (!problem || (is_absent && !is_named)) continue;
    found.problems.push_back(
        sdk::concat("cannot search ", folder.native(), " for packs: ", problem.message()));
    // A service often runs with a home folder that it may not enter, which deserves no warning.
    log.write(is_named || !real_folder.empty() ? OPRACK_LOG_WARNING : OPRACK_LOG_INFO,
              found.problems.back());
  }
  skip_replacements(found.packs, sources, broken);
  skip_losers(found.packs, sources);
  report_absent_packs(found.packs, settings, log);
  for (const Pack& pack : found.packs) {
    log.write(pack.skipped.empty() ? OPRACK_LOG_DEBUG : OPRACK_LOG_INFO, "pack ", pack.name, " in ",
              pack.folder.native(),
              pack.skipped.empty() ? " is in use" : " is skipped: ", pack.skipped);
  }
  return found;
}

}  // namespace oprack::core
