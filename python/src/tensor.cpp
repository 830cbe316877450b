// The handle inside an oprack.Tensor, and DLPack in both directions.
#include <cstring>

#include "frame.hpp"
#include "oprack/io.h"

namespace oprack::python {
namespace {

constexpr int32_t dlpack_extension = 12;
constexpr int32_t dlpack_cuda_managed = 13;
constexpr int32_t dlpack_ascend = 21;

template <class Managed>
constexpr const char* capsule_name = "dltensor";
template <>
constexpr const char* capsule_name<DLManagedTensorVersioned> = "dltensor_versioned";

struct Handle {
  Tensor tensor;
  bool is_read_only = false;
};

PyTypeObject* tensor_type = nullptr;

// The drivers know which types they serve, so the core is shown an empty tensor.
oprack_device* ask_for_device(int32_t type, int32_t index) {
  if (type == dlpack_ascend) type = dlpack_extension;
  if (type == dlpack_cuda_managed) type = dlpack_cuda;
  int64_t extent = 0;
  DLManagedTensorVersioned empty{};
  empty.major = DLManagedTensorVersioned::known_major;
  empty.dl_tensor = {nullptr, type, index, 1, OPRACK_U8, &extent, nullptr, 0};
  // The core reads it again once the device's queued work has ended.
  auto* lasting = new DLManagedTensorVersioned(empty);
  lasting->deleter = [](DLManagedTensorVersioned* self) { delete self; };
  oprack_tensor* tensor = nullptr;
  const oprack_status status = oprack_tensor_from_dlpack(runtime().handle(), lasting, &tensor);
  if (status != OPRACK_OK) delete lasting;
  check(status);
  return Tensor::adopt(tensor).device().handle();
}

oprack_device* device_for(int32_t type, int32_t index) {
  struct Known {
    int32_t type;
    int32_t index;
    oprack_device* device;
  };
  static auto& known = *new std::vector<Known>;
  if (type == dlpack_cpu) return cpu();
  for (const Known& entry : known) {
    if (entry.type == type && entry.index == index) return entry.device;
  }
  oprack_device* device = ask_for_device(type, index);
  known.push_back({type, index, device});
  return device;
}

// The core calls it from any thread, once no queued work uses the owner's memory.
void release_owner(void* owner) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(static_cast<PyObject*>(owner));
  PyGILState_Release(state);
}

Handle share(const Operand& operand) {
  const Layout& layout = operand.layout;
  Tensor tensor = Tensor::make(oprack_tensor_wrap, operand.device, operand.data, layout.dtype,
                               layout.rank, +layout.shape, +layout.strides, release_owner,
                               static_cast<void*>(operand.object()));
  Py_INCREF(operand.object());
  return {std::move(tensor), operand.is_read_only};
}

Handle share_capsule(nb::handle capsule) {
  Operand operand;
  operand.given = capsule.ptr();
  read_capsule(capsule, operand);
  return share(operand);
}

Handle share_object(nb::handle object) {
  Frame frame("oprack.Tensor", Routing::routed);
  if (!frame.add_input("data", object.ptr())) {
    type_error("oprack.Tensor: data has no values of its own, or needs a gradient, which would be ",
               "lost; give it a plain tensor, such as data.detach()");
  }
  if (frame[0].kind < Kind::numpy) {
    type_error("oprack.Tensor: data must be an array or a tensor, not ",
               Py_TYPE(object.ptr())->tp_name);
  }
  if (frame[0].kind == Kind::tensor)
    return nb::cast<Handle>(nb::getattr(frame[0].object(), "_handle"));
  frame.find_stream();
  if (frame.stream()) order_streams(frame.device(), nullptr, frame.stream_handle());
  // A PyTorch tensor can be given other memory, as by `x.data = y`. Its alias keeps this memory.
  if (frame[0].kind == Kind::torch) {
    frame[0].substitute = call_python(nb::getattr(frame[0].object(), "detach"));
  }
  return share(frame[0]);
}

Handle copy_to(const Handle& handle, const char* device) {
  const Runtime& own = runtime();
  const WithoutGil unlocked;
  return {handle.tensor.to(own.device(device))};
}

Handle empty(nb::handle spec, const char* device) {
  const Layout layout = layout_of(spec);
  return {Tensor(runtime().device(device), layout.dtype, sdk::shape_of(layout))};
}

size_t byte_count(const Tensor& tensor) { return tensor.size() * sdk::size_of(tensor.dtype()); }

nb::bytes to_bytes(const Handle& handle) {
  const Tensor packed = copy_to(handle, "cpu").tensor;
  return nb::bytes(packed.data<char>(), byte_count(packed));
}

Handle of_bytes(nb::handle spec, const nb::bytes& values) {
  Handle handle = empty(spec, "cpu");
  if (values.size() != byte_count(handle.tensor))
    sdk::invalid_argument("the pickled tensor is damaged");
  std::copy_n(values.c_str(), values.size(), handle.tensor.data<char>());
  return handle;
}

void save(const Handle& handle, const nb::bytes& path) {
  const char* text = path_in(path);
  const WithoutGil unlocked;
  check(oprack_tensor_save(handle.tensor.handle(), text, OPRACK_FORMAT_BY_SUFFIX));
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  const auto release_unless_taken = [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, capsule_name<Managed>)) return;
    auto* own = static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
    own->deleter(own);
  };
  PyObject* capsule = PyCapsule_New(managed, capsule_name<Managed>, release_unless_taken);
  if (!capsule) managed->deleter(managed);
  return owned(capsule);
}

nb::object export_capsule(const Handle& handle, bool is_versioned, bool is_copy) {
  constexpr uint64_t copied = 2;
  if (!is_versioned) {
    return capsule_of(detail::result_of<DLManagedTensor*>(oprack_tensor_to_dlpack_legacy,
                                                          handle.tensor.handle()));
  }
  DLManagedTensorVersioned* managed = handle.tensor.to_dlpack();
  if (handle.is_read_only) managed->flags |= DLManagedTensorVersioned::read_only;
  if (is_copy) managed->flags |= copied;
  return capsule_of(managed);
}

nb::tuple dlpack_device(const Handle& handle) {
  DLManagedTensorVersioned* managed = handle.tensor.to_dlpack();
  const DLTensor described = managed->dl_tensor;
  managed->deleter(managed);
  return nb::make_tuple(described.device_type, described.device_id);
}

void precede(const Handle& handle, uintptr_t native) {
  const Device device = handle.tensor.device();
  order_streams(device.handle(), Stream(device, reinterpret_cast<void*>(native)).handle(), nullptr);
}

}  // namespace

void read_dlpack(const DLTensor& tensor, Operand& operand) {
  if (tensor.ndim < 0 || tensor.ndim > OPRACK_MAX_RANK) {
    sdk::invalid_argument("the rank is ", tensor.ndim, ", but the limit is ", OPRACK_MAX_RANK);
  }
  Layout& layout = operand.layout;
  layout.dtype = tensor.dtype;
  layout.rank = tensor.ndim;
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.shape[axis] = tensor.shape[axis];
    if (tensor.strides) layout.strides[axis] = tensor.strides[axis];
  }
  if (!tensor.strides) sdk::pack_strides(layout);
  operand.data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  operand.device = device_for(tensor.device_type, tensor.device_id);
}

void read_capsule(nb::handle capsule, Operand& operand) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                  : nullptr;
  };
  if (const void* legacy = content(capsule_name<DLManagedTensor>)) {
    return read_dlpack(static_cast<const DLManagedTensor*>(legacy)->dl_tensor, operand);
  }
  const auto* managed =
      static_cast<const DLManagedTensorVersioned*>(content(capsule_name<DLManagedTensorVersioned>));
  if (!managed || managed->major != DLManagedTensorVersioned::known_major) {
    type_error("__dlpack__ gave no unused capsule of DLPack 0.x or 1.x");
  }
  operand.is_read_only = (managed->flags & DLManagedTensorVersioned::read_only) != 0;
  read_dlpack(managed->dl_tensor, operand);
}

bool read_tensor(PyObject* object, Operand& operand) {
  static PyObject* const field = interned("_handle");
  if (!tensor_type || !PyObject_TypeCheck(object, tensor_type)) return false;
  const nb::object holder = owned(PyObject_GetAttr(object, field));
  const Handle& handle = nb::cast<const Handle&>(holder);
  operand.kind = Kind::tensor;
  operand.is_read_only = handle.is_read_only;
  operand.device = handle.tensor.device().handle();
  operand.data = handle.tensor.data();
  operand.layout = handle.tensor.layout();
  return true;
}

void make_tensor(oprack_device* device, const Layout& layout, Operand& operand) {
  Handle handle{Tensor(Device(device), layout.dtype, sdk::shape_of(layout))};
  operand.data = handle.tensor.data();
  operand.substitute = hook("tensor_of", std::move(handle));
}

// Through pinned memory, which outlives the copy without anybody waiting for it.
void upload_to_tensor(oprack_device* device, Operand& number) {
  make_tensor(device, number.layout, number);
  const auto bytes = static_cast<uint64_t>(sdk::size_of(number.layout.dtype));
  void* staged = detail::result_of<void*>(oprack_device_allocate_pinned, device, bytes);
  std::memcpy(staged, number.element, bytes);
  const oprack_status status =
      oprack_copy_async(device, number.data, nullptr, staged, bytes, nullptr);
  oprack_device_free(device, staged);
  check(status);
}

void order_streams(oprack_device* device, oprack_stream* waiter, oprack_stream* other) {
  const Event event{Device(device)};
  check(oprack_event_record(event.handle(), other));
  check(oprack_stream_wait(waiter, event.handle()));
}

void define_tensors(nb::module_& module) {
  nb::class_<Handle>(module, "Handle")
      .def_static("share", share_object)
      .def_static("share_capsule", share_capsule)
      .def_ro("is_read_only", &Handle::is_read_only)
      .def_prop_ro("dtype",
                   [](const Handle& self) { return nb::str(to_text(self.tensor.dtype()).c_str()); })
      .def_prop_ro("shape", [](const Handle& self) { return tuple_of(self.tensor.shape()); })
      .def_prop_ro("strides", [](const Handle& self) { return tuple_of(self.tensor.strides()); })
      .def_prop_ro("device", [](const Handle& self) { return self.tensor.device().name(); })
      .def_static("empty", empty)
      .def_static("of_bytes", of_bytes)
      .def("to_bytes", to_bytes)
      .def("save", save)
      .def("copy_to", copy_to)
      .def("numpy",
           [](const Handle& self) {
             return array_view(self.tensor, self.is_read_only, nb::find(self));
           })
      .def("capsule", export_capsule)
      .def("dlpack_device", dlpack_device)
      .def("precede", precede);
  module.def("use_tensor_type", [](nb::handle type) {
    tensor_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  });
}

}  // namespace oprack::python
