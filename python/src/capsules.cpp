// Reads and creates DLPack capsules.
#include "dlpack_devices.hpp"
#include "operand.hpp"

namespace oprack::python {
namespace {

template <class Managed>
constexpr const char* capsule_name = "dltensor";
template <>
constexpr const char* capsule_name<DLManagedTensorVersioned> = "dltensor_versioned";

// Null if the capsule is of the other form, or if a consumer has taken it.
template <class Managed>
Managed* content_of(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, capsule_name<Managed>)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
}

// Only the drivers know which DLPack device types they serve, so this imports an empty tensor and
// sees where it lands.
oprack_device* ask_for_device(int32_t type, int32_t index) {
  if (type == dlpack::ascend) type = dlpack::extension;
  if (type == dlpack::cuda_managed) type = dlpack::cuda;
  int64_t extent = 0;
  // It is on the heap because the core calls the deleter only after the device's queued work ends.
  auto* empty = new dlpack::ManagedTensorVersioned{};
  empty->major = dlpack::major_version;
  empty->dl_tensor = {nullptr, type, index, 1, OPRACK_U8, &extent, nullptr, 0};
  empty->deleter = [](DLManagedTensorVersioned* self) { delete dlpack::view(self); };
  oprack_tensor* tensor = nullptr;
  const oprack_status status =
      oprack_tensor_from_dlpack(runtime().handle(), empty->handle(), &tensor);
  if (status != OPRACK_OK) delete empty;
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
  if (type == dlpack::cpu) return cpu();
  for (const Known& entry : known) {
    if (entry.type == type && entry.index == index) return entry.device;
  }
  oprack_device* device = ask_for_device(type, index);
  known.push_back({type, index, device});
  return device;
}

// Chains a deleter that also releases `owner`. The consumer may call it from any thread.
template <class Managed>
void attach_owner(Managed* managed, nb::handle owner) {
  struct Chain {
    void* context;
    void (*deleter)(Managed*);
    PyObject* owner;
  };
  auto* fields = dlpack::view(managed);
  fields->manager_ctx = new Chain{fields->manager_ctx, fields->deleter, owner.ptr()};
  owner.inc_ref();
  fields->deleter = [](Managed* self) {
    const std::unique_ptr<Chain> chain(static_cast<Chain*>(dlpack::view(self)->manager_ctx));
    dlpack::view(self)->manager_ctx = chain->context;
    chain->deleter(self);
    if (!Py_IsInitialized()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(chain->owner);
    PyGILState_Release(state);
  };
}

template <class Managed>
nb::object capsule_of(Managed* managed, nb::handle owner) {
  const auto release_unless_taken = [](PyObject* capsule) {
    if (Managed* content = content_of<Managed>(capsule)) dlpack::release(content);
  };
  PyObject* created = PyCapsule_New(managed, capsule_name<Managed>, release_unless_taken);
  if (!created) dlpack::release(managed);
  nb::object capsule = owned(created);
  if (owner.is_valid()) attach_owner(managed, owner);
  return capsule;
}

}  // namespace

void read_dlpack(const dlpack::Tensor& tensor, Operand& operand) {
  if (tensor.ndim < 0 || tensor.ndim > OPRACK_MAX_RANK) {
    sdk::invalid_argument("the rank is ", tensor.ndim, ", but the limit is ", OPRACK_MAX_RANK);
  }
  Layout& layout = operand.layout;
  layout.dtype = tensor.dtype;
  layout.rank = tensor.ndim;
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.shape[axis] = tensor.shape[axis];
    if (tensor.strides) layout.strides[axis] = tensor.signed_stride(axis);
  }
  if (!tensor.strides) sdk::pack_strides(layout);
  operand.data = tensor.data ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr;
  operand.device = device_for(tensor.device_type, tensor.device_id);
}

void read_capsule(nb::handle capsule, Operand& operand) {
  if (auto* legacy = content_of<DLManagedTensor>(capsule.ptr())) {
    return read_dlpack(dlpack::view(legacy)->dl_tensor, operand);
  }
  const auto* managed = dlpack::view(content_of<DLManagedTensorVersioned>(capsule.ptr()));
  if (!managed || managed->major != dlpack::major_version) {
    type_error("__dlpack__ gave no unused capsule of DLPack 0.x or 1.x");
  }
  operand.is_read_only = (managed->flags & dlpack::read_only) != 0;
  read_dlpack(managed->dl_tensor, operand);
}

bool is_versioned_capsule(nb::handle capsule) {
  return content_of<DLManagedTensorVersioned>(capsule.ptr()) != nullptr;
}

nb::object make_capsule(const Tensor& tensor, nb::handle owner, bool is_versioned, uint64_t flags) {
  if (!is_versioned) {
    return capsule_of(
        detail::result_of<DLManagedTensor*>(oprack_tensor_to_dlpack_legacy, tensor.handle()),
        owner);
  }
  DLManagedTensorVersioned* managed = tensor.to_dlpack();
  dlpack::view(managed)->flags |= flags;
  return capsule_of(managed, owner);
}

}  // namespace oprack::python
