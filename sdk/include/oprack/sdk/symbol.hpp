// Finds functions in a library that was opened at run time. Link with ${CMAKE_DL_LIBS}.
#pragma once

#include <dlfcn.h>

#include "oprack/sdk/error.hpp"

namespace oprack::sdk {

// Declines the request if the library lacks the function. `title` is the library's name in the
// message.
template <class Function>
Function* find_symbol(void* library, const char* title, const char* name) {
  void* address = dlsym(library, name);
  if (!address) unsupported(title, " lacks ", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace oprack::sdk
