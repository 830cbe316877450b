// Loads device functions, and turns the CUDA runtime's failures into errors.
#include "cuda/device_function.hpp"

namespace oprack::blas::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  sdk::fail(status == cudaErrorMemoryAllocation ? OPRACK_OUT_OF_MEMORY : OPRACK_DEVICE_ERROR,
            action, " failed: ", cudaGetErrorString(status));
}

size_t shared_memory_limit() {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device), "finding the current device");
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "reading the shared memory limit");
  return bytes;
}

void load_function(const void* function, size_t shared_bytes) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, function), "loading a kernel");
  if (shared_bytes <= static_cast<size_t>(attributes.maxDynamicSharedSizeBytes)) return;
  // All plans share this setting, so it goes straight to its greatest value.
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shared_memory_limit() - attributes.sharedSizeBytes)),
        "raising a kernel's shared memory limit");
}

}  // namespace oprack::blas::cuda
