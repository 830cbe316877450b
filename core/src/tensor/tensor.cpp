// Gives tensors their storage.
#include "tensor/tensor.hpp"

#include "device/capture.hpp"
#include "device/context.hpp"

namespace oprack::core {
namespace {

struct BorrowedStorage {
  Device* device = nullptr;
  void (*release)(void*) = nullptr;
  void* user = nullptr;

  ~BorrowedStorage() {
    if (release) device->when_idle([function = release, argument = user] { function(argument); });
  }
};

}  // namespace

Tensor allocate_tensor(Device& device, const Layout& layout, const Stream* stream) {
  const ByteRange range = byte_range(layout);
  auto block = std::make_shared<ScopedBlock>(device.memory(), range.size(), stream);
  Tensor tensor = borrow_tensor(device, static_cast<char*>(block->address()) - range.begin, layout);
  tensor.storage = std::move(block);
  return tensor;
}

Tensor borrow_tensor(Device& device, void* data, const Layout& layout) {
  Tensor tensor{layout, static_cast<char*>(data), &device, nullptr};
  tensor.layout.alignment = natural_alignment(layout.dtype, device.is_cpu());
  if (sdk::element_count(layout) == 0) return tensor;
  if (!data) sdk::invalid_argument("the data of a tensor of ", layout_text(layout), " is null");
  if (reinterpret_cast<uintptr_t>(data) % tensor.layout.alignment != 0) {
    sdk::invalid_argument("the data of a tensor of ", layout.dtype, " must be aligned to ",
                          tensor.layout.alignment, " bytes");
  }
  return tensor;
}

oprack_tensor* make_handle(Tensor tensor) {
  return new oprack_tensor{tensor.device->context().shared_from_this(), std::move(tensor)};
}

oprack_tensor* make_handle(Tensor tensor, void (*release)(void*), void* user) {
  const auto storage = std::make_shared<BorrowedStorage>();
  storage->device = tensor.device;
  storage->user = user;
  tensor.storage = storage;
  oprack_tensor* handle = make_handle(std::move(tensor));
  storage->release = release;
  return handle;
}

void keep_for_capture(Stream& stream, std::span<const oprack_tensor* const> inputs,
                      std::span<const oprack_tensor* const> outputs) {
  Capture capture(stream);
  for (const auto tensors : {inputs, outputs}) {
    for (const oprack_tensor* tensor : tensors) {
      if (tensor) capture.keep(tensor->value.storage);
    }
  }
}

}  // namespace oprack::core
