/* Tensors: a layout, a device, and shared or borrowed storage. A handle never changes. */
#ifndef OPRACK_TENSOR_H_
#define OPRACK_TENSOR_H_

#include "oprack/device.h"

typedef struct oprack_tensor oprack_tensor;

/* Allocates an uninitialised tensor. Strides count elements, and null means row-major. */
OPRACK_API oprack_status oprack_tensor_create(oprack_device* device, oprack_dtype dtype,
                                              int32_t rank, const int64_t* shape,
                                              const int64_t* strides, oprack_tensor** tensor);

/* Borrows the memory whose element (0, 0, ...) is at `data`. If the call succeeds and `release` is
 * given, it is called once, when the last view is gone and no queued work uses the memory. */
OPRACK_API oprack_status oprack_tensor_wrap(oprack_device* device, void* data, oprack_dtype dtype,
                                            int32_t rank, const int64_t* shape,
                                            const int64_t* strides, void (*release)(void* user),
                                            void* user, oprack_tensor** tensor);

/* Adds a reference, which needs its own release. */
OPRACK_API oprack_tensor* oprack_tensor_retain(oprack_tensor* tensor);
OPRACK_API void oprack_tensor_release(oprack_tensor* tensor);

OPRACK_API const oprack_layout* oprack_tensor_layout(const oprack_tensor* tensor);
OPRACK_API oprack_device* oprack_tensor_device(const oprack_tensor* tensor);
/* The address of element (0, 0, ...), on the tensor's device. */
OPRACK_API void* oprack_tensor_data(const oprack_tensor* tensor);

/* Views share the storage and copy nothing. A negative axis counts from the end. */

/* Axis i of the view is axis `axes[i]` of the tensor. */
OPRACK_API oprack_status oprack_tensor_permute(const oprack_tensor* tensor, int32_t axis_count,
                                               const int32_t* axes, oprack_tensor** view);
/* As Python's start:stop:step, with INT64_MIN and INT64_MAX for the open ends. */
OPRACK_API oprack_status oprack_tensor_slice(const oprack_tensor* tensor, int32_t axis,
                                             int64_t start, int64_t stop, int64_t step,
                                             oprack_tensor** view);
/* One extent may be -1. Fails if the strides would need a copy. */
OPRACK_API oprack_status oprack_tensor_reshape(const oprack_tensor* tensor, int32_t rank,
                                               const int64_t* shape, oprack_tensor** view);
OPRACK_API oprack_status oprack_tensor_broadcast(const oprack_tensor* tensor, int32_t rank,
                                                 const int64_t* shape, oprack_tensor** view);

/* Copies between tensors of one dtype and shape, with any strides and on any devices.
 * It waits for queued work first, and for the copy. */
OPRACK_API oprack_status oprack_tensor_copy(oprack_tensor* target, const oprack_tensor* source);
/* Queues a copy between tensors with the same strides and no gaps. */
OPRACK_API oprack_status oprack_tensor_copy_async(oprack_tensor* target,
                                                  const oprack_tensor* source,
                                                  oprack_stream* stream);

#endif
