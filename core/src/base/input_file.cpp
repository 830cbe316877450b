// Reads a file or a pipe sequentially.
#include "base/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace oprack::io {

InputFile::InputFile(const std::string& path)
    : path_(path), file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)) {
  struct stat status {};
  if (!file_.is_open() || fstat(file_.get(), &status) != 0) internal::file_error("read", path_);
  if (S_ISDIR(status.st_mode)) internal::file_error("read", path_, EISDIR);
  if (S_ISREG(status.st_mode)) unread_ = status.st_size;
}

uint64_t InputFile::read_some(char* target, uint64_t count) {
  uint64_t done = drained_.copy(target, count);
  drained_.erase(0, done);
  while (done < count) {
    const ssize_t arrived = ::read(file_.get(), target + done, count - done);
    if (arrived == 0) break;
    if (arrived < 0 && errno != EINTR) internal::file_error("read", path_);
    done += std::max<ssize_t>(arrived, 0);
  }
  if (unread_) *unread_ -= std::min(*unread_, done);
  return done;
}

std::string InputFile::read_up_to(uint64_t count) {
  constexpr uint64_t step = 1 << 20;
  std::string bytes;
  for (uint64_t asked = 0; bytes.size() == asked && asked < count;) {
    const size_t before = bytes.size();
    asked += std::min(step, count - asked);
    bytes.resize(asked);
    bytes.resize(before + read_some(bytes.data() + before, asked - before));
  }
  return bytes;
}

std::string InputFile::read_header_bytes(uint64_t count) {
  std::string bytes = read_up_to(count);
  if (bytes.size() < count) refuse("the file is truncated inside its header");
  return bytes;
}

void InputFile::read(void* target, uint64_t count) {
  if (read_some(static_cast<char*>(target), count) < count) {
    refuse("the file shrank while it was being read");
  }
}

std::optional<uint64_t> InputFile::bytes_left(uint64_t most) {
  if (unread_) return unread_;
  drained_ = read_up_to(most + 1);
  return drained_.size() <= most ? std::optional(drained_.size()) : std::nullopt;
}

}  // namespace oprack::io
