// Writes each file beside its target, and renames them all into place at the end.
#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <deque>
#include <filesystem>

#include "io/file_descriptor.hpp"

namespace oprack::core {
namespace {

namespace fs = std::filesystem;

// Holds signals back from this thread for a while.
class HeldSignals {
 public:
  enum class Then { deliver, discard };

  HeldSignals(std::initializer_list<int> signals, Then then) : then_(then) {
    sigemptyset(&held_);
    for (const int signal : signals) sigaddset(&held_, signal);
    pthread_sigmask(SIG_BLOCK, &held_, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    const timespec no_wait{};
    while (then_ == Then::discard && sigtimedwait(&held_, nullptr, &no_wait) > 0) {
    }
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  Then then_;
  sigset_t held_;
  sigset_t before_;
};

// Where a path leads after its symbolic links, which may dangle.
struct Target {
  fs::path path;
  int descriptor = -1;  // if it is one of this process's own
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

void write_pieces(int descriptor, const FileContents& contents) {
  // A closed pipe or a file size limit would otherwise end the process.
  const HeldSignals held({SIGPIPE, SIGXFSZ}, HeldSignals::Then::discard);
  for (std::string_view rest : contents.pieces) {
    while (!rest.empty()) {
      const ssize_t written = write(descriptor, rest.data(), rest.size());
      if (written >= 0) {
        rest.remove_prefix(written);
      } else if (errno == EAGAIN) {
        pollfd ready{descriptor, POLLOUT, 0};
        poll(&ready, 1, -1);
      } else if (errno != EINTR) {
        file_error("write", contents.path);
      }
    }
  }
}

void write_stream(const Target& target, const FileContents& contents) {
  if (target.descriptor >= 0) return write_pieces(target.descriptor, contents);
  const FileDescriptor stream(open(target.path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY));
  if (!stream.is_open()) file_error("write", contents.path);
  write_pieces(stream.get(), contents);
}

// New contents for a regular file. Where the file system allows, they have no name until the last
// moment, so even a killed process leaves nothing behind.
class Replacement {
 public:
  Replacement(Target target, std::string shown_path)
      : target_(std::move(target)), shown_path_(std::move(shown_path)) {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  const fs::path& path() const { return target_.path; }

  void fill(const FileContents& contents) {
    if (target_.exists) {
      if (S_ISDIR(target_.status.st_mode)) file_error("write", shown_path_, EISDIR);
      require(faccessat(AT_FDCWD, path().c_str(), W_OK, AT_EACCESS) == 0);
    }
    create();
    if (target_.exists) {
      // Only a privileged process may give a file away, and some file systems have no permissions.
      std::ignore = fchown(file_.get(), target_.status.st_uid, target_.status.st_gid);
      fchmod(file_.get(), target_.status.st_mode & ACCESSPERMS);
    }
    write_pieces(file_.get(), contents);
    require(fdatasync(file_.get()) == 0 || errno == EINVAL);
  }

  void install() {
    if (temporary_.empty()) {
      const std::string self = sdk::concat("/proc/self/fd/", file_.get());
      take_name([&](const char* name) {
        return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    // Exchanging keeps the old file, in case a later one fails.
    is_exchanged_ = target_.exists && exchange();
    if (is_exchanged_) return;
    require(rename(temporary_.c_str(), path().c_str()) == 0);
    temporary_.clear();
    is_new_ = !target_.exists;
  }

  void take_back() const {
    if (is_exchanged_) exchange();
    if (is_new_) unlink(path().c_str());
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) file_error("write", shown_path_);
  }

  void create() {
    constexpr int flags = O_WRONLY | O_CLOEXEC;
    const mode_t mode = target_.exists ? S_IRUSR | S_IWUSR : DEFFILEMODE;
    if (access("/proc/self/fd", X_OK) == 0) {
      file_.reset(open(path().parent_path().c_str(), flags | O_TMPFILE, mode));
    }
    if (file_.is_open()) return;
    take_name([&](const char* name) {
      file_.reset(open(name, flags | O_CREAT | O_EXCL, mode));
      return file_.is_open();
    });
  }

  template <class Claim>
  void take_name(const Claim& claim) {
    for (auto number = std::chrono::steady_clock::now().time_since_epoch().count();; ++number) {
      const fs::path name = path().parent_path() / sdk::concat(".oprack-", getpid(), "-", number);
      if (claim(name.c_str())) {
        temporary_ = name;
        return;
      }
      require(errno == EEXIST);
    }
  }

  bool exchange() const {
    return renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, path().c_str(), RENAME_EXCHANGE) == 0;
  }

  Target target_;
  std::string shown_path_;
  FileDescriptor file_;
  fs::path temporary_;
  bool is_exchanged_ = false;
  bool is_new_ = false;
};

}  // namespace

void write_files_whole(std::span<const FileContents> files) {
  std::deque<Replacement> replacements;
  std::vector<std::pair<Target, const FileContents*>> streams;
  for (const FileContents& file : files) {
    Target target = find_target(file.path);
    if (target.is_stream()) {
      streams.emplace_back(std::move(target), &file);
      continue;
    }
    for (const Replacement& earlier : replacements) {
      if (earlier.path() == target.path) sdk::invalid_argument(file.path, " is named twice");
    }
    replacements.emplace_back(std::move(target), file.path).fill(file);
  }
  for (const auto& [target, file] : streams) write_stream(target, *file);

  const HeldSignals held({SIGINT, SIGTERM, SIGHUP, SIGQUIT}, HeldSignals::Then::deliver);
  try {
    for (Replacement& replacement : replacements) replacement.install();
  } catch (...) {
    for (const Replacement& replacement : replacements) replacement.take_back();
    throw;
  }
  replacements.clear();  // removes the old files before a signal can end the process
}

void write_file_whole(const std::string& path, std::string_view contents) {
  const FileContents file{path, {contents}};
  write_files_whole({&file, 1});
}

bool is_stream(const std::string& path) { return find_target(path).is_stream(); }

}  // namespace oprack::core
