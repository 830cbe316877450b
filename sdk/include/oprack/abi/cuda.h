/* The device extension "cuda/1": what a pack's CUDA kernels need from the driver.
 *
 * The device's primary context is current during each of a kernel's callbacks, so the CUDA runtime
 * works there as it is. A launch's stream is a cudaStream_t, and may be null.
 */
#ifndef OPRACK_ABI_CUDA_H_
#define OPRACK_ABI_CUDA_H_

#include "oprack/abi/status.h"

#define OPRACK_CUDA_EXTENSION "cuda/1"

typedef struct oprack_cuda {
  uint32_t struct_size;
  int32_t compute_capability; /* such as 90 */
  int32_t driver_version;     /* the newest CUDA version that the driver supports, such as 13000 */
  /* Opens NVIDIA's lib<name>.so.<major>, for example ("cublas", CUBLAS_VER_MAJOR), and gives a
   * handle for dlsym that stays open for the life of the process. If the library is absent, it
   * returns OPRACK_UNSUPPORTED and says where it looked. Any thread may call it, but not from
   * `launch`. */
  oprack_status (*open_library)(const char* name, int32_t major, void** library,
                                oprack_error* error);
} oprack_cuda;

#endif
