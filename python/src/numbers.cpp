// Python's numbers, as attributes and as tensors of rank 0.
#include <cmath>
#include <cstring>

#include "operand.hpp"

namespace oprack::python {
namespace {

// One that fits neither int64_t nor uint64_t is kept as `real` alone.
oprack_scalar scalar_of_integer(PyObject* object) {
  int overflow = 0;
  const int64_t small = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return {static_cast<double>(small), 0, small};
  const double real = PyLong_AsDouble(object);
  if (PyErr_Occurred()) throw nb::python_error();
  const uint64_t large = PyLong_AsUnsignedLongLong(object);
  if (!PyErr_Occurred()) return {real, 0, static_cast<int64_t>(large)};
  PyErr_Clear();
  return {real, 0, 0};
}

bool fits_integers(const oprack_scalar& number, oprack_dtype dtype) {
  const bool is_signed = dtype.code == OPRACK_CODE_INT;
  const int digits = dtype == OPRACK_BOOL ? 1 : dtype.bits - is_signed;
  const auto bits = static_cast<uint64_t>(number.integer);
  const bool is_negative = number.real < 0;
  const double exact =
      is_negative ? static_cast<double>(number.integer) : static_cast<double>(bits);
  if (exact != number.real || (is_negative && !is_signed)) return false;
  return digits == 64 || (is_negative ? ~bits : bits) >> digits == 0;
}

// False if a finite value became infinite.
bool store_real(double value, oprack_dtype dtype, char* target) {
  const auto store = [&](auto stored, double widened) {
    std::memcpy(target, &stored, sizeof stored);
    return std::isinf(widened) == std::isinf(value);
  };
  if (dtype == OPRACK_F64) return store(value, value);
  if (dtype == OPRACK_F32) return store(static_cast<float>(value), static_cast<float>(value));
  if (dtype == OPRACK_F16) return store(sdk::to_f16(value), sdk::to_float(sdk::to_f16(value)));
  return store(sdk::to_bf16(value), sdk::to_float(sdk::to_bf16(value)));
}

}  // namespace

bool read_scalar(PyObject* object, oprack_scalar& scalar) {
  if (PyLong_CheckExact(object) || PyBool_Check(object)) {
    scalar = scalar_of_integer(object);
    return true;
  }
  if (PyFloat_CheckExact(object)) {
    scalar = {PyFloat_AS_DOUBLE(object), 0, 0};
  } else if (PyComplex_CheckExact(object)) {
    const Py_complex parts = PyComplex_AsCComplex(object);
    scalar = {parts.real, parts.imag, 0};
  } else {
    return false;
  }
  scalar.integer = oprack_scalar_integer(scalar);
  return true;
}

bool read_number(PyObject* object, Operand& operand) {
  if (!read_scalar(object, operand.number)) return false;
  operand.kind = Kind::number;
  operand.has_own_dtype = false;
  operand.data = operand.element;
  operand.layout.rank = 0;
  operand.layout.dtype = PyFloat_CheckExact(object)  ? OPRACK_F64
                         : PyLong_CheckExact(object) ? OPRACK_I64
                         : PyBool_Check(object)      ? OPRACK_BOOL
                                                     : OPRACK_C128;
  return true;
}

bool is_more_general(oprack_dtype a, oprack_dtype b) {
  const auto place = [](oprack_dtype dtype) {
    return sdk::is_integer_dtype(dtype) + 2 * sdk::is_float_dtype(dtype) +
           3 * sdk::is_complex_dtype(dtype);
  };
  return place(a) > place(b);
}

void store_number(Operand& operand, oprack_dtype dtype, const char* title) {
  const oprack_scalar& number = operand.number;
  const auto problem = [&](const auto&... why) {
    return sdk::concat(title, ": ", operand.name, " is ", nb::repr(operand.given).c_str(), why...);
  };
  const bool is_whole = sdk::is_integer_dtype(dtype) || dtype == OPRACK_BOOL;
  if (!oprack_dtype_name(dtype) || (number.imag != 0 && !sdk::is_complex_dtype(dtype)) ||
      (is_whole && number.real != std::trunc(number.real))) {
    type_error(problem(", but the operands beside it are ", dtype, "; cast them first"));
  }

  bool fits = true;
  if (is_whole) {
    fits = fits_integers(number, dtype);
    std::memcpy(operand.element, &number.integer, sizeof number.integer);  // little-endian
  } else {
    const oprack_dtype part = sdk::real_dtype(dtype);
    fits = store_real(number.real, part, operand.element) &&
           store_real(number.imag, part, operand.element + sdk::size_of(part));
  }
  if (!fits) throw std::overflow_error(problem(", which is outside the range of ", dtype));
  operand.layout.dtype = dtype;
}

}  // namespace oprack::python
