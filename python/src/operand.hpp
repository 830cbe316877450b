// One tensor of a call, and how each kind of Python object is read as one and made anew.
#pragma once

#include "oprack/cpp/dlpack_structs.hpp"
#include "support.hpp"

namespace oprack::python {

// A call's results are of the last of these kinds that it was given.
enum class Kind : uint8_t { absent, number, numpy, tensor, torch };

// Fields without a default are set by whatever sets `kind`; clearing them would slow every call.
struct Operand {
  PyObject* object() const { return substitute.is_valid() ? substitute.ptr() : given; }

  Kind kind = Kind::absent;
  bool is_read_only = false;
  bool is_copy = false;     // so what is written to `substitute` must be copied to `given`
  bool is_foreign = false;  // of a library whose streams are unknown
  const char* name;
  PyObject* given = nullptr;
  nb::object substitute;  // holds the memory, where `given` does not
  oprack_device* device;
  void* data;
  Layout layout;

  bool has_own_dtype;  // a NumPy scalar has; a Python number has only a natural one
  oprack_scalar number;
  alignas(16) char element[16];  // the number in its final dtype
};

// Each `read` function gives false for an object that it cannot take as it is.

// numbers.cpp
bool read_scalar(PyObject* object, oprack_scalar& scalar);
bool read_number(PyObject* object, Operand& operand);
// Whether `a` is of a later class than `b`, among bool, integer, float and complex.
bool is_more_general(oprack_dtype a, oprack_dtype b);
// Fills in `element`, or fails if the dtype cannot hold the number.
void store_number(Operand& operand, oprack_dtype dtype, const char* title);

// numpy.cpp
void use_numpy();
bool read_array(PyObject* object, Operand& operand);
void make_array(const Layout& layout, Operand& operand, const char* title);
nb::object array_view(const Tensor& tensor, bool is_read_only, nb::handle owner);

// pytorch.cpp
void use_pytorch(const nb::dict& parts);
bool is_pytorch_type(PyObject* object);
// Whether forward-mode gradients, or a dispatch mode, may want to see every call.
bool is_pytorch_watching();
bool is_recording_gradients();
bool read_pytorch(PyObject* object, Operand& operand, bool may_drop_gradient);
// These allocate beside `like`, on its current stream.
void make_pytorch(const Operand& like, const Layout& layout, Operand& operand);
void upload_to_pytorch(const Operand& like, Operand& number);
// A stream that may vanish is wrapped in `for_one_call`.
const Stream& pytorch_stream(const Operand& like, Stream& for_one_call);
void note_pytorch_write(PyObject* tensor);

// tensor.cpp
constexpr int32_t dlpack_cpu = 1;
constexpr int32_t dlpack_cuda = 2;
void read_dlpack(const DLTensor& tensor, Operand& operand);
// The capsule is not consumed, so the memory lasts as long as it does.
void read_capsule(nb::handle capsule, Operand& operand);
bool read_tensor(PyObject* object, Operand& operand);
void make_tensor(oprack_device* device, const Layout& layout, Operand& operand);
void upload_to_tensor(oprack_device* device, Operand& number);
// Later work on `waiter` comes after what is queued on `other`. Null is the default stream.
void order_streams(oprack_device* device, oprack_stream* waiter, oprack_stream* other);
void define_tensors(nb::module_& module);

}  // namespace oprack::python
