// The base class of operators and fused functions. Their calls reach C++ without a Python frame.
#pragma once

#include "support.hpp"

namespace oprack::python {

// A call as Python's vectorcall protocol passes it.
struct Arguments {
  size_t keyword_count() const { return keywords ? PyTuple_GET_SIZE(keywords) : 0; }
  PyObject* keyword(size_t index) const { return PyTuple_GET_ITEM(keywords, index); }
  // Calls self.method(args, kwargs).
  nb::object pass_to(const char* method) const;

  PyObject* self;
  PyObject* const* values;  // the positional arguments, then the keyword arguments
  size_t positional_count;
  PyObject* keywords;
};

class Callee {
 public:
  virtual ~Callee() = default;
  virtual nb::object call(const Arguments& arguments) = 0;
  virtual size_t cache_size() const = 0;
};

// Replaces the callable's callee. Calls in progress finish with the old one.
void attach(nb::handle callable, std::shared_ptr<Callee> callee);
// Drops every callee and its plans. A callable's next call runs its `_attach` method to get
// another.
void detach_all();

// Whether a call on this many elements takes long enough to repay releasing and retaking the GIL.
constexpr bool is_long_work(int64_t elements) { return elements > 16384; }

inline bool is_same_name(PyObject* a, PyObject* b) {
  return a == b || PyUnicode_Compare(a, b) == 0;
}

void define_callable(nb::module_& module);
void define_operators(nb::module_& module);
void define_graphs(nb::module_& module);
void define_fusion(nb::module_& module);

}  // namespace oprack::python
