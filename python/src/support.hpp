// What every part of the extension needs: the runtime, the package's Python side, errors, the GIL.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <map>

#include "oprack/cpp/runtime.hpp"
#include "oprack/sdk/layout.hpp"

namespace oprack::python {

namespace nb = nanobind;
using sdk::Layout;

// The process's runtime. It starts on first use.
const Runtime& runtime();
oprack_device* cpu();
// False if it has started already.
bool start_runtime(const Options& options);

// A framework's own streams, by device and address. They last as long as the process.
using StreamPool = std::map<std::pair<oprack_device*, void*>, Stream>;
StreamPool& pooled_streams();

// A name that is never freed.
inline PyObject* interned(const char* text) { return PyUnicode_InternFromString(text); }

// Takes over what a function of Python's C API returned.
inline nb::object owned(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

// Calls a function of Python's C API that may run Python code. At exit, Python ends a daemon thread
// there by unwinding its stack, and our frames would release their objects without the GIL. So the
// thread sleeps instead, as it does from Python 3.14 on.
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

// Calls a function of oprack._hooks, which handles whatever is rare.
template <class... Values>
nb::object hook(const char* name, Values&&... values) {
  return call_python(find_hook(name), nb::cast(std::forward<Values>(values))...);
}

// Text from a pack or a path need not be valid UTF-8, and a message may end within a character.
nb::object text_or_none(const char* text);
// Refuses a zero byte, at which the core would take the path to end.
const char* path_in(nb::handle bytes);

template <class... Parts>
[[noreturn]] void type_error(const Parts&... parts) {
  sdk::fail(OPRACK_INVALID_DTYPE, parts...);
}

PyObject* data_error_type();
// Makes a failure of the core, or of the binding, Python's current exception.
void set_python_error(oprack_status status, const char* message) noexcept;

nb::tuple tuple_of(std::span<const int64_t> numbers);
// Between a layout and Python's (dtype, shape).
nb::tuple spec_of(const Layout& layout);
Layout layout_of(nb::handle spec);

// Lets other Python threads run, if that is `wanted` and no fork or exit is under way.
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

  // While there are holds, calls keep the GIL. Once `users` is 0, no other thread is in the core.
  static void change_holds(int change) { holds_ += change; }
  static int users() { return users_; }

 private:
  static inline int holds_ = 0;  // the GIL guards both
  static inline int users_ = 0;
  PyThreadState* state_ = nullptr;
};

}  // namespace oprack::python
