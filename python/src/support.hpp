// Shared by the whole extension: the runtime, calls into Python, error translation and the GIL.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <map>

#include "oprack/call_rules.h"
#include "oprack/cpp/runtime.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::python {

namespace nb = nanobind;
using sdk::Layout;

// The process's runtime. It starts on first use.
const Runtime& runtime();
oprack_device* cpu();
// Returns false if the runtime has already started.
bool start_runtime(const Options& options);

// Wrappers for PyTorch's pooled streams, by device and native handle. PyTorch never destroys those.
using StreamPool = std::map<std::pair<oprack_device*, void*>, Stream>;
StreamPool& pooled_streams();

// An interned string that is never freed.
inline PyObject* interned(const char* text) { return PyUnicode_InternFromString(text); }

// Takes ownership of a new reference from Python's C API, or throws the pending exception.
inline nb::object owned(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Calls a function of Python's C API that may run Python code. At exit, Python ends a daemon thread
// inside such a call by unwinding its stack, and our frames would then release their objects
// without the GIL. To prevent that, the thread sleeps for good, as it does by itself from
// Python 3.14 on.
template <class Function, class... Arguments>
auto into_python(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

template <class... Objects>
nb::object call_python(nb::handle function, const Objects&... arguments) {
  PyObject* list[] = {nullptr, nb::handle(arguments).ptr()...};
  return owned(into_python(PyObject_Vectorcall, function.ptr(), list + 1,
                           sizeof...(arguments) | PY_VECTORCALL_ARGUMENTS_OFFSET, nullptr));
}

nb::object find_hook(const char* name);

// Calls a function of oprack._hooks, which handles the uncommon cases in Python.
template <class... Values>
nb::object hook(const char* name, Values&&... values) {
  return call_python(find_hook(name), nb::cast(std::forward<Values>(values))...);
}

// Replaces invalid UTF-8, which a pack, a path or a truncated message may contain.
nb::object text_or_none(const char* text);
// Refuses an embedded zero byte, which the core would read as the end of the path.
const char* path_in(nb::handle bytes);

template <class... Parts>
[[noreturn]] void type_error(const Parts&... parts) {
  sdk::fail(OPRACK_INVALID_DTYPE, parts...);
}

PyObject* data_error_type();
// Sets Python's current exception from a status and a message.
void set_python_error(oprack_status status, const char* message) noexcept;

nb::tuple tuple_of(std::span<const int64_t> numbers);
// These two convert between a layout and a Python (dtype, shape) pair.
nb::tuple spec_of(const Layout& layout);
Layout layout_of(nb::handle spec);

// Releases the GIL for a scope, if `wanted` is true and no fork or exit is in progress.
class WithoutGil {
 public:
  explicit WithoutGil(bool wanted = true) {
    if (!wanted || holds_ > 0) return;
    ++users_;
    state_ = PyEval_SaveThread();
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (!state_) return;
    PyEval_RestoreThread(state_);
    --users_;
  }

  // Fork and exit take a hold, which makes new calls keep the GIL. They then wait until `users` is
  // 0, when no other thread is inside the core.
  static void change_holds(int change) { holds_ += change; }
  static int users() { return users_; }

 private:
  static inline int holds_ = 0;  // the GIL guards both
  static inline int users_ = 0;
  PyThreadState* state_ = nullptr;
};

}  // namespace oprack::python
