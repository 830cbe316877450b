// Reads a file or a pipe sequentially. Memory is never sized by a length that the contents claim.
#pragma once

#include <optional>
#include <string>

#include "oprack/internal/file_descriptor.hpp"

namespace oprack::io {

class InputFile {
 public:
  explicit InputFile(const std::string& path);

  // These two return fewer bytes if the file ends. The string grows only as bytes arrive.
  uint64_t read_some(char* target, uint64_t count);
  std::string read_up_to(uint64_t count);
  // These two fail if the file ends first.
  std::string read_header_bytes(uint64_t count);
  void read(void* target, uint64_t count);

  // How many bytes are left, or nothing if a pipe holds more than `most`.
  std::optional<uint64_t> bytes_left(uint64_t most);

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    sdk::fail(OPRACK_IO_ERROR, path_, ": ", parts...);
  }

 private:
  std::string path_;
  internal::FileDescriptor file_;
  std::optional<uint64_t> unread_;  // the bytes left in a regular file
  std::string drained_;             // read ahead from a pipe
};

}  // namespace oprack::io
