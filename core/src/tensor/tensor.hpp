// A tensor as a value, and the reference-counted handle that the C API gives out.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "device/device.hpp"
#include "oprack/tensor.h"
#include "tensor/geometry.hpp"

namespace oprack::core {

struct Tensor {
  Layout layout;
  char* data;  // element (0, 0, ...)
  Device* device;
  std::shared_ptr<const void> storage;  // null if the memory is borrowed with no release callback
  bool is_read_only = false;
};

// If a stream is given, only work that is ordered after its queued work may use the tensor.
Tensor allocate_tensor(Device& device, const Layout& layout, const Stream* stream = nullptr);
// Throws if the address is null or misaligned.
Tensor borrow_tensor(Device& device, void* data, const Layout& layout);

oprack_tensor* make_handle(Tensor tensor);
// Makes a handle for a borrowed tensor, and calls `release` once nothing uses its memory.
// If this throws, `release` is not called.
oprack_tensor* make_handle(Tensor tensor, void (*release)(void*), void* user);

// Keeps the tensors' storage for the graph that the stream is capturing. Entries may be null.
void keep_for_capture(Stream& stream, std::span<const oprack_tensor* const> inputs,
                      std::span<const oprack_tensor* const> outputs);

}  // namespace oprack::core

struct oprack_tensor {
  std::shared_ptr<oprack::core::Context> context;  // first, so that it outlives the storage
  oprack::core::Tensor value;
  mutable std::atomic<int64_t> references = 1;
};
