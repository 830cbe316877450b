// The structs that the DLPack standard defines, at version 1. The header that distributions ship
// may be older and lack the versioned one. Include this or dlpack.h, but not both.
#pragma once

#include "oprack/abi/dtype.h"

struct DLTensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  oprack_dtype dtype;
  int64_t* shape;
  int64_t* strides;  // null means row-major
  uint64_t byte_offset;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor* self);
};

struct DLManagedTensorVersioned {
  static constexpr uint32_t known_major = 1;
  static constexpr uint64_t read_only = 1;

  uint32_t major;
  uint32_t minor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
