// The Callable type. It uses Python's C API directly, as nanobind's instances lack vectorcall.
#include "callable.hpp"

#include <structmember.h>

#include <unordered_set>

namespace oprack::python {
namespace {

struct Callable {
  PyObject base;
  vectorcallfunc vectorcall;
  std::shared_ptr<Callee> callee;
};

PyTypeObject* callable_type = nullptr;

std::unordered_set<Callable*>& attached() {
  static auto& all = *new std::unordered_set<Callable*>;
  return all;
}

Callable& callable_of(nb::handle object) {
  if (!PyObject_TypeCheck(object.ptr(), callable_type)) type_error("it is not a Callable");
  return *reinterpret_cast<Callable*>(object.ptr());
}

PyObject* enter(PyObject* self, PyObject* const* values, size_t flagged_count, PyObject* keywords) {
  try {
    const std::shared_ptr<Callee>& current = reinterpret_cast<Callable*>(self)->callee;
    while (!current) call_python(nb::getattr(self, "_attach"));
    const std::shared_ptr<Callee> callee = current;
    const auto count = static_cast<size_t>(PyVectorcall_NARGS(flagged_count));
    return callee->call({self, values, count, keywords}).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    set_python_error(error.status(), error.what());
  } catch (const sdk::Error& error) {
    set_python_error(error.status(), error.what());
  } catch (const std::overflow_error& error) {
    PyErr_SetString(PyExc_OverflowError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_python_error(OPRACK_INTERNAL_ERROR, error.what());
  }
  return nullptr;
}

PyObject* create(PyTypeObject* type, PyObject* /*args*/, PyObject* /*kwargs*/) {
  // Before Python 3.12, a subclass written in Python does not inherit the vectorcall flag.
  if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  auto* self = reinterpret_cast<Callable*>(type->tp_alloc(type, 0));
  if (!self) return nullptr;
  self->vectorcall = enter;
  std::construct_at(&self->callee);
  return &self->base;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  auto* callable = reinterpret_cast<Callable*>(self);
  if (callable->callee) attached().erase(callable);
  std::destroy_at(&callable->callee);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

nb::object Arguments::pass_to(const char* method) const {
  nb::list args;
  nb::dict kwargs;
  for (size_t i = 0; i < positional_count; ++i) args.append(nb::handle(values[i]));
  for (size_t i = 0; i < keyword_count(); ++i) {
    kwargs[nb::handle(keyword(i))] = nb::handle(values[positional_count + i]);
  }
  return call_python(nb::getattr(self, method), owned(PyList_AsTuple(args.ptr())), kwargs);
}

void attach(nb::handle callable, std::shared_ptr<Callee> callee) {
  Callable& target = callable_of(callable);
  attached().insert(&target);
  target.callee.swap(callee);
}

void detach_all() {
  // Destroying a callee can run Python code, so the callees are destroyed after the set is cleared.
  std::vector<std::shared_ptr<Callee>> dropped;
  dropped.reserve(attached().size());
  for (Callable* callable : attached()) dropped.push_back(std::move(callable->callee));
  attached().clear();
}

void define_callable(nb::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Callable, vectorcall), READONLY, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec{"oprack._native.Callable", sizeof(Callable), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  const nb::handle type = owned(PyType_FromSpec(&spec)).release();
  callable_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("Callable") = type;
  module.def("detach_all", detach_all);
  module.def("cache_size", [](nb::handle callable) {
    const auto& callee = callable_of(callable).callee;
    return callee ? callee->cache_size() : 0;
  });
}

}  // namespace oprack::python
