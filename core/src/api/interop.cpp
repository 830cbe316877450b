// The C API: DLPack.
#include "api/handles.hpp"
#include "oprack/cpp/dlpack_structs.hpp"

using namespace oprack;
using namespace oprack::core;

namespace {

template <class Managed>
oprack_tensor* import_tensor(Context& context, Managed* managed, bool is_read_only) {
  const DLTensor& given = managed->dl_tensor;
  char* data = given.data ? static_cast<char*>(given.data) + given.byte_offset : nullptr;
  Tensor tensor =
      borrow_tensor(context.devices.find_by_dlpack(given.device_type, given.device_id), data,
                    checked_layout(given.dtype, given.ndim, given.shape, given.strides));
  tensor.is_read_only = is_read_only;
  const auto release = [](void* user) {
    auto* own = static_cast<Managed*>(user);
    if (own->deleter) own->deleter(own);
  };
  return make_handle(std::move(tensor), release, managed);
}

template <class Managed>
Managed* export_tensor(const oprack_tensor* tensor) {
  // The shape and strides point into a handle that the consumer alone holds.
  auto managed = std::make_unique<Managed>();
  oprack_tensor* own = make_handle(required(tensor, "tensor")->value);
  Layout& layout = own->value.layout;
  const Device& device = *own->value.device;
  managed->dl_tensor = {own->value.data,     device.driver().dlpack_device_type,
                        device.info().index, layout.rank,
                        layout.dtype,        layout.shape,
                        layout.strides,      0};
  managed->manager_ctx = own;
  managed->deleter = [](Managed* self) {
    oprack_tensor_release(static_cast<oprack_tensor*>(self->manager_ctx));
    delete self;
  };
  return managed.release();
}

}  // namespace

oprack_status oprack_tensor_from_dlpack(oprack_runtime* runtime, DLManagedTensorVersioned* managed,
                                        oprack_tensor** tensor) {
  return api_result(tensor, [&] {
    if (required(managed, "managed")->major != DLManagedTensorVersioned::known_major) {
      sdk::unsupported("the tensor uses DLPack ", managed->major, ".", managed->minor,
                       ", and oprack reads 1.x");
    }
    return import_tensor(context_of(runtime), managed,
                         managed->flags & DLManagedTensorVersioned::read_only);
  });
}

oprack_status oprack_tensor_from_dlpack_legacy(oprack_runtime* runtime, DLManagedTensor* managed,
                                               oprack_tensor** tensor) {
  return api_result(tensor, [&] {
    return import_tensor(context_of(runtime), required(managed, "managed"), false);
  });
}

oprack_status oprack_tensor_to_dlpack(const oprack_tensor* tensor,
                                      DLManagedTensorVersioned** managed) {
  return api_result(managed, [&] {
    auto* exported = export_tensor<DLManagedTensorVersioned>(tensor);
    exported->major = DLManagedTensorVersioned::known_major;
    exported->flags = tensor->value.is_read_only ? DLManagedTensorVersioned::read_only : 0;
    return exported;
  });
}

oprack_status oprack_tensor_to_dlpack_legacy(const oprack_tensor* tensor,
                                             DLManagedTensor** managed) {
  return api_result(managed, [&] {
    if (required(tensor, "tensor")->value.is_read_only) {
      sdk::invalid_argument("the tensor is read-only, which DLPack before 1.0 cannot say");
    }
    return export_tensor<DLManagedTensor>(tensor);
  });
}
