// A tensor as a value, and the counted handle that the C API wraps round it.
#pragma once

#include <atomic>
#include <memory>

#include "device/device.hpp"
#include "oprack/tensor.h"
#include "tensor/geometry.hpp"

namespace oprack::core {

struct Tensor {
  Layout layout;
  char* data;  // element (0, 0, ...)
  Device* device;
  std::shared_ptr<const void> storage;  // null if the memory is borrowed for good
  bool is_read_only = false;
};

// If a stream is given, the tensor is ready only for work that comes after what is queued there.
Tensor allocate_tensor(Device& device, const Layout& layout, const Stream* stream = nullptr);
// Checks the address.
Tensor borrow_tensor(Device& device, void* data, const Layout& layout);

oprack_tensor* make_handle(Tensor tensor);
// The same, for a borrowed tensor whose owner is told when it is no longer used.
// If this throws, `release` is not called.
oprack_tensor* make_handle(Tensor tensor, void (*release)(void*), void* user);

}  // namespace oprack::core

struct oprack_tensor {
  std::shared_ptr<oprack::core::Context> context;  // first, so that it outlives the storage
  oprack::core::Tensor value;
  mutable std::atomic<int64_t> references = 1;
};
