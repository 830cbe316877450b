// Finds NVIDIA's libraries at run time.
#include "libraries.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::cuda {
namespace {

std::vector<std::string> toolkit_folders() {
  const char* const roots[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"),
                               "/usr/local/cuda"};
  std::vector<std::string> folders;
  for (const char* root : roots) {
    // A relative path would load code from the working directory.
    if (!sdk::or_empty(root).starts_with('/')) continue;
    for (const char* below : {"/lib64", "/lib"}) {
      std::string folder = sdk::concat(root, below);
      if (!sdk::contains(folders, folder)) folders.push_back(std::move(folder));
    }
  }
  return folders;
}

}  // namespace

void* open_library(std::string_view name, int major) {
  const std::string file = sdk::concat("lib", name, ".so.", major);
  // A bare name matches a library that the process has loaded, before the loader searches.
  if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  std::string reason(sdk::or_empty(dlerror()));

  const std::vector<std::string> folders = toolkit_folders();
  for (const std::string& folder : folders) {
    const std::string path = sdk::concat(folder, '/', file);
    if (access(path.c_str(), F_OK) != 0) continue;
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    reason = sdk::or_empty(dlerror());
  }
  sdk::unsupported(file, " was not found in the process, on the loader's path or in ",
                   sdk::join(folders), " (", reason, "); set CUDA_HOME to a toolkit that has it");
}

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (!symbol) sdk::unsupported(name, " is missing: ", sdk::or_empty(dlerror()));
  return symbol;
}

}  // namespace oprack::cuda
