// Finds NVIDIA's libraries at run time. They are never closed.
#pragma once

#include <string_view>

namespace oprack::cuda {

// Opens lib<name>.so.<major>. Throws OPRACK_UNSUPPORTED, with the places that were tried.
void* open_library(std::string_view name, int major);

// Throws OPRACK_UNSUPPORTED if the library lacks the symbol.
void* find_symbol(void* library, const char* name);

// A function pointer that is looked up when it is initialised.
template <class Function>
class Imported {
 public:
  Imported(void* library, const char* name)
      : function_(reinterpret_cast<Function*>(find_symbol(library, name))) {}
  operator Function*() const { return function_; }

 private:
  Function* function_;
};

// Declares such a member, in a struct whose first member is `void* library`.
#define OPRACK_IMPORT(member, function, version) \
  Imported<decltype(function)> member { library, #function version }

}  // namespace oprack::cuda
