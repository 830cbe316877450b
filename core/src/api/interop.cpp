// The C API: importing and exporting tensors through DLPack.
#include "api/handles.hpp"
#include "oprack/cpp/dlpack_structs.hpp"

using namespace oprack;
using namespace oprack::core;

namespace {

Layout layout_of(const dlpack::Tensor& given) {
  const bool has_strides = given.strides && given.ndim <= OPRACK_MAX_RANK;
  int64_t strides[OPRACK_MAX_RANK] = {};
  for (int axis = 0; has_strides && axis < given.ndim; ++axis) {
    strides[axis] = given.signed_stride(axis);
  }
  return checked_layout(given.dtype, given.ndim, given.shape, has_strides ? strides : nullptr);
}

template <class Managed>
oprack_tensor* import_tensor(Context& context, Managed* managed, bool is_read_only) {
  const dlpack::Tensor& given = dlpack::view(managed)->dl_tensor;
  char* data = given.data ? static_cast<char*>(given.data) + given.byte_offset : nullptr;
  Tensor tensor = borrow_tensor(context.devices.find_by_dlpack(given.device_type, given.device_id),
                                data, layout_of(given));
  tensor.is_read_only = is_read_only;
  const auto release = [](void* user) { dlpack::release(static_cast<Managed*>(user)); };
  return make_handle(std::move(tensor), release, managed);
}

template <class Managed>
std::unique_ptr<Managed> export_tensor(const oprack_tensor* tensor) {
  // The exported shape and strides point into a tensor handle that only the consumer holds.
  auto managed = std::make_unique<Managed>();
  oprack_tensor* own = make_handle(required(tensor, "tensor")->value);
  Layout& layout = own->value.layout;
  const Device& device = *own->value.device;
  managed->dl_tensor = {own->value.data,     device.driver().dlpack_device_type,
                        device.info().index, layout.rank,
                        layout.dtype,        layout.shape,
                        layout.strides,      0};
  managed->manager_ctx = own;
  managed->deleter = [](auto* self) {
    oprack_tensor_release(static_cast<oprack_tensor*>(dlpack::view(self)->manager_ctx));
    delete dlpack::view(self);
  };
  return managed;
}

}  // namespace

oprack_status oprack_tensor_from_dlpack(oprack_runtime* runtime, DLManagedTensorVersioned* managed,
                                        oprack_tensor** tensor) {
  return api_result(tensor, [&] {
    const dlpack::ManagedTensorVersioned& given = *dlpack::view(required(managed, "managed"));
    if (given.major != dlpack::major_version) {
      sdk::unsupported("the tensor uses DLPack ", given.major, ".", given.minor,
                       ", and oprack reads 1.x");
    }
    return import_tensor(context_of(runtime), managed, given.flags & dlpack::read_only);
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
    auto exported = export_tensor<dlpack::ManagedTensorVersioned>(tensor);
    exported->major = dlpack::major_version;
    exported->flags = tensor->value.is_read_only ? dlpack::read_only : 0;
    return exported.release()->handle();
  });
}

oprack_status oprack_tensor_to_dlpack_legacy(const oprack_tensor* tensor,
                                             DLManagedTensor** managed) {
  return api_result(managed, [&] {
    if (required(tensor, "tensor")->value.is_read_only) {
      sdk::invalid_argument("the tensor is read-only, which DLPack before 1.0 cannot say");
    }
    return export_tensor<dlpack::ManagedTensor>(tensor).release()->handle();
  });
}
