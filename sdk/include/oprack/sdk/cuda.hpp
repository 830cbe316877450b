// Helpers for kernels that nvcc builds. `DeviceFunction` loads a __global__ function during
// planning, so that a launch only queues work and can be captured in a CUDA graph.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "oprack/sdk/kernel.hpp"

namespace oprack::sdk::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = ~0U;
// The most blocks along a grid's x axis, and along its y or z axis.
inline constexpr int64_t max_grid_x = INT32_MAX;
inline constexpr int64_t max_grid_yz = 65535;

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  fail(status == cudaErrorMemoryAllocation ? OPRACK_OUT_OF_MEMORY : OPRACK_DEVICE_ERROR, action,
       " failed: ", cudaGetErrorString(status));
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "finding the current device");
  check(cudaDeviceGetAttribute(&value, attribute, device), "reading a limit of the device");
  return value;
}

// The most shared memory that one block may have on the current device.
inline size_t shared_memory_limit() {
  return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

inline void load_function(const void* function, size_t shared_bytes) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, function);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction ||
      status == cudaErrorUnsupportedPtxVersion) {
    cudaGetLastError();  // clears the error, which the next launch would otherwise report
    unsupported("it was built for another GPU: ", cudaGetErrorString(status));
  }
  check(status, "loading a kernel");
  if (shared_bytes <= static_cast<size_t>(attributes.maxDynamicSharedSizeBytes)) return;
  // The limit belongs to the function and not to one plan, so raise it straight to its maximum.
  check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shared_memory_limit() - attributes.sharedSizeBytes)),
        "raising a kernel's shared memory limit");
}

inline cudaStream_t stream_of(const Launch& launch) {
  return static_cast<cudaStream_t>(launch.stream());
}

inline dim3 grid_of(int64_t x, int64_t y = 1, int64_t z = 1) {
  return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

// Aligns a value to its size, so that the GPU loads or stores it in one access.
template <class T>
struct alignas(sizeof(T)) Aligned {
  T value;
};

template <class Arguments>
class DeviceFunction {
 public:
  DeviceFunction() = default;
  DeviceFunction(void (*function)(Arguments), int threads, size_t shared_bytes = 0)
      : function_(reinterpret_cast<const void*>(function)),
        threads_(threads),
        shared_bytes_(shared_bytes) {
    load_function(function_, shared_bytes);
  }

  explicit operator bool() const { return function_ != nullptr; }
  int threads() const { return threads_; }

  // How many blocks can run at once on the current device.
  int resident_blocks() const {
    int blocks = 0;
    check(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function_, threads_, shared_bytes_),
        "finding a kernel's occupancy");
    return blocks * device_attribute(cudaDevAttrMultiProcessorCount);
  }

  void launch(dim3 grid, const Arguments& arguments, cudaStream_t stream) const {
    void* pointer = const_cast<Arguments*>(&arguments);
    check(cudaLaunchKernel(function_, grid, dim3(threads_), &pointer, shared_bytes_, stream),
          "launching a kernel");
  }

  // A cooperative launch, for blocks that wait for each other. The grid may have at most
  // `resident_blocks()` blocks.
  void launch_together(dim3 grid, const Arguments& arguments, cudaStream_t stream) const {
    void* pointer = const_cast<Arguments*>(&arguments);
    check(cudaLaunchCooperativeKernel(function_, grid, dim3(threads_), &pointer, shared_bytes_,
                                      stream),
          "launching a cooperative kernel");
  }

 private:
  const void* function_ = nullptr;
  int threads_ = 0;
  size_t shared_bytes_ = 0;
};

}  // namespace oprack::sdk::cuda
