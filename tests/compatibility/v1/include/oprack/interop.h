/* DLPack, both ways and with no copy. Include dlpack.h yourself to look inside the structs.
 * Neither way waits for queued work. */
#ifndef OPRACK_INTEROP_H_
#define OPRACK_INTEROP_H_

#include "oprack/tensor.h"

struct DLManagedTensorVersioned; /* DLPack 1.x */
struct DLManagedTensor;          /* before 1.0 */

/* On success the tensor owns `managed`. One that is marked read-only is refused as an output. */
OPRACK_API oprack_status oprack_tensor_from_dlpack(oprack_runtime* runtime,
                                                   struct DLManagedTensorVersioned* managed,
                                                   oprack_tensor** tensor);
OPRACK_API oprack_status oprack_tensor_from_dlpack_legacy(oprack_runtime* runtime,
                                                          struct DLManagedTensor* managed,
                                                          oprack_tensor** tensor);

/* The consumer calls the result's deleter. */
OPRACK_API oprack_status oprack_tensor_to_dlpack(const oprack_tensor* tensor,
                                                 struct DLManagedTensorVersioned** managed);
OPRACK_API oprack_status oprack_tensor_to_dlpack_legacy(const oprack_tensor* tensor,
                                                        struct DLManagedTensor** managed);

#endif
