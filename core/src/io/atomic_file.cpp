// Writes each file beside its target, and renames them all into place at the end.
#include "io/atomic_file.hpp"

#include <algorithm>
#include <charconv>
#include <deque>
#include <optional>

#include "oprack/internal/file_replacement.hpp"

namespace oprack::core {
namespace {

namespace fs = std::filesystem;
using internal::file_error;

// The file that a path names once its symbolic links, which may dangle, are followed.
struct Target {
  fs::path path;
  int descriptor = -1;  // set if the path is in /proc/self/fd
  bool exists = false;
  struct stat status {};

  bool is_stream() const {
    return descriptor >= 0 || (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
  }
};

Target find_target(const std::string& given) {
  constexpr int most_links = 40;
  std::error_code error;
  const fs::path own_descriptors = fs::canonical("/proc/self/fd", error);
  Target target{.path = given};
  for (int links = 0; links < most_links; ++links) {
    const fs::path parent = target.path.parent_path();
    const fs::path folder = fs::canonical(parent.empty() ? "." : parent, error);
    if (error) file_error("write", given, error.value());
    const std::string name = target.path.filename();
    target.path = folder / name;
    if (folder == own_descriptors) {
      std::from_chars(name.data(), name.data() + name.size(), target.descriptor);
      return target;
    }
    target.exists = lstat(target.path.c_str(), &target.status) == 0;
    if (!target.exists && errno != ENOENT) file_error("write", given);
    if (!target.exists || !S_ISLNK(target.status.st_mode)) return target;
    target.path = folder / fs::read_symlink(target.path, error);
    if (error) file_error("write", given, error.value());
  }
  file_error("write", given, ELOOP);
}

void write_stream(const Target& target, const FileContents& contents) {
  internal::FileDescriptor opened;
  if (target.descriptor < 0) {
    opened.reset(open(target.path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
    if (!opened.is_open()) file_error("write", contents.path);
  }
  internal::write_pieces(opened.is_open() ? opened.get() : target.descriptor, contents.pieces,
                         contents.path);
}

}  // namespace

void write_files_whole(std::span<const FileContents> files) {
  // Declared first, so that interrupts stay delayed until every temporary file is gone.
  std::optional<internal::DelayedInterrupts> delayed(std::in_place);
  std::deque<internal::FileReplacement> replacements;
  std::vector<const FileContents*> regular;
  std::vector<std::pair<Target, const FileContents*>> streams;
  for (const FileContents& file : files) {
    Target target = find_target(file.path);
    if (target.is_stream()) {
      streams.emplace_back(std::move(target), &file);
      continue;
    }
    for (const internal::FileReplacement& earlier : replacements) {
      if (earlier.path() == target.path.native())
        sdk::invalid_argument(file.path, " is named twice");
    }
    replacements.emplace_back(target.path, file.path);
    regular.push_back(&file);
  }

  // Ctrl-C is let through if no temporary file has a name yet, since it then leaves nothing behind.
  // It must also be let through if a stream may block.
  if (!streams.empty() ||
      std::ranges::none_of(replacements, &internal::FileReplacement::has_name)) {
    delayed.reset();
  }
  for (size_t i = 0; i < regular.size(); ++i) replacements[i].fill(regular[i]->pieces);
  for (const auto& [target, file] : streams) write_stream(target, *file);

  if (!delayed) delayed.emplace();
  try {
    for (internal::FileReplacement& replacement : replacements) replacement.install();
  } catch (...) {
    for (const internal::FileReplacement& replacement : replacements) replacement.take_back();
    throw;
  }
}

void write_file_whole(const std::string& path, std::string_view contents) {
  const FileContents file{path, {contents}};
  write_files_whole({&file, 1});
}

bool is_stream(const std::string& path) { return find_target(path).is_stream(); }

}  // namespace oprack::core
