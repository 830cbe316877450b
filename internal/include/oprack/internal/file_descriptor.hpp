// An open file that closes itself, and the error for a failed system call.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "oprack/sdk/error.hpp"

namespace oprack::internal {

class FileDescriptor {
 public:
  explicit FileDescriptor(int number = -1) : number_(number) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() { reset(-1); }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  void reset(int number) {
    if (is_open()) close(number_);
    number_ = number;
  }

 private:
  int number_;
};

[[noreturn]] inline void file_error(const char* action, const std::string& path, int code = errno) {
  sdk::fail(OPRACK_IO_ERROR, "cannot ", action, " ", path, ": ",
            std::generic_category().message(code));
}

}  // namespace oprack::internal
