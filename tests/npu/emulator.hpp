// Calls the emulator as a host would call CANN.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "support/harness.hpp"

namespace oprack::test {

inline std::string contents_of(const std::string& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

class Emulator {
 public:
  // The instance that the driver opens.
  static Emulator shared() { return Emulator(EMULATOR_FILE); }

  // Loads a copy from `path`, which has its own state as a new process would. To stand for an older
  // toolkit, the copy lacks every function whose name starts with one of `missing`.
  static Emulator fresh(const std::string& path = scratch_folder() + "/emulator.so",
                        std::initializer_list<std::string_view> missing = {}) {
    std::string library = contents_of(EMULATOR_FILE);
    for (const std::string_view prefix : missing) {
      for (size_t at = 0; (at = library.find(prefix, at)) != std::string::npos;) library[at] = 'X';
    }
    std::ofstream(path, std::ios::binary) << library;
    return Emulator(path.c_str());
  }

  template <class Signature>
  Signature* find(const char* name) const {
    void* function = dlsym(library_, name);
    if (!function) FAIL("the emulator lacks ", std::string(name));
    return reinterpret_cast<Signature*>(function);
  }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return find<Result(Arguments...)>(name)(arguments...);
  }

  template <class... Arguments>
  void must(const char* name, Arguments... arguments) const {
    if (call(name, arguments...) != 0) FAIL(error_text());
  }

  // For a function whose first argument receives a handle.
  template <class... Arguments>
  void* create(const char* name, Arguments... arguments) const {
    void* handle = nullptr;
    must(name, &handle, arguments...);
    return handle;
  }

  std::string error_text() const {
    const char* text = call<const char*>("aclGetRecentErrMsg");
    return text ? text : "";
  }
  std::string leaks() const { return call<const char*>("oprack_emulator_leaks"); }
  int64_t calls(const char* name) const { return call<int64_t>("oprack_emulator_calls", name); }
  int64_t inject(const char* name, int64_t nth, bool is_lasting = false) const {
    return call<int64_t>(is_lasting ? "oprack_emulator_inject_lasting" : "oprack_emulator_inject",
                         name, nth);
  }

 private:
  explicit Emulator(const char* path) : library_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
    REQUIRE(library_ != nullptr);
  }

  void* library_;
};

}  // namespace oprack::test
