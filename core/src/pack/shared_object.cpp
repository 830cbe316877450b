// The one place where Boost.DLL is compiled.
#include "pack/shared_object.hpp"

#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <cfenv>

#include "oprack/sdk/error.hpp"

namespace oprack::core {
namespace {

// A library that was linked with -Ofast turns on flush-to-zero as it loads.
class KeepFloatingPointMode {
 public:
  KeepFloatingPointMode() { std::fegetenv(&saved_); }
  ~KeepFloatingPointMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace

const oprack_library* open_shared_object(const std::filesystem::path& absolute_file) {
  namespace mode = boost::dll::load_mode;
  const KeepFloatingPointMode keep;
  // Boost.DLL has no name for RTLD_NODELETE, but passes the bit on.
  const auto flags = mode::rtld_now | mode::rtld_local | static_cast<mode::type>(RTLD_NODELETE);
  std::error_code problem;
  const boost::dll::shared_library library(absolute_file, problem, flags);
  if (problem) {
    // Boost's own code is "bad file descriptor" whatever the cause.
    const char* cause = dlerror();
    sdk::fail(OPRACK_PACK_ERROR, "it cannot be loaded: ", cause ? cause : problem.message());
  }
  if (!library.has(OPRACK_LIBRARY_ENTRY)) {
    sdk::fail(OPRACK_PACK_ERROR, "it does not export " OPRACK_LIBRARY_ENTRY);
  }
  const oprack_library* descriptor = library.get<const oprack_library*()>(OPRACK_LIBRARY_ENTRY)();
  // The library gave a descriptor when its manifest was written, so only a lack of memory explains
  // this.
  if (!descriptor) {
    sdk::fail(OPRACK_OUT_OF_MEMORY, absolute_file.string(), " could not build its descriptor");
  }
  return descriptor;
}

}  // namespace oprack::core
