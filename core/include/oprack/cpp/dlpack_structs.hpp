// The memory layouts that DLPack 1.x defines, for code that has no dlpack.h or only an older one.
// They live in their own namespace, so they can be used beside any dlpack.h. `view` and `handle`
// convert between them and the standard's struct names, which the C API uses.
#pragma once

#include <cstdint>

#include "oprack/abi/dtype.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace oprack::dlpack {

constexpr uint32_t major_version = 1;

// The device types of host memory, and of a device that has no type of its own.
constexpr int32_t cpu = 1;
constexpr int32_t extension = 12;

// Flags of a ManagedTensorVersioned.
constexpr uint64_t read_only = 1;
constexpr uint64_t is_copied = 2;

// `may_alias` lets a host read the same object through its own dlpack.h.
struct [[gnu::may_alias]] Tensor {
  // The stride of an axis in elements; `strides` must not be null. CuPy divides byte strides as
  // unsigned numbers, so it exports a stride of -1 in f32 as 2^62 - 1. This restores the sign.
  int64_t signed_stride(int axis) const {
    const int64_t stride = strides[axis];
    if (stride <= INT32_MAX) return stride;
    const int64_t size = int64_t{dtype.bits} / 8 * dtype.lanes;
    uint64_t bytes = 0;
    if (size == 0 || __builtin_mul_overflow(stride, size, &bytes)) return stride;
    return static_cast<int64_t>(bytes) / size;
  }

  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  oprack_dtype dtype;
  int64_t* shape;
  int64_t* strides;  // null means row-major
  uint64_t byte_offset;
};

// The form from before DLPack 1.0, which has no flags.
struct [[gnu::may_alias]] ManagedTensor {
  DLManagedTensor* handle() { return reinterpret_cast<DLManagedTensor*>(this); }

  Tensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor* self);
};

struct [[gnu::may_alias]] ManagedTensorVersioned {
  DLManagedTensorVersioned* handle() { return reinterpret_cast<DLManagedTensorVersioned*>(this); }

  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  Tensor dl_tensor;
};

inline ManagedTensor* view(DLManagedTensor* handle) {
  return reinterpret_cast<ManagedTensor*>(handle);
}
inline ManagedTensorVersioned* view(DLManagedTensorVersioned* handle) {
  return reinterpret_cast<ManagedTensorVersioned*>(handle);
}

// Calls the deleter of a DLManagedTensor or DLManagedTensorVersioned, if it has one.
template <class Handle>
void release(Handle* handle) {
  if (const auto deleter = view(handle)->deleter) deleter(handle);
}

}  // namespace oprack::dlpack
