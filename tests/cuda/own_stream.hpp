// A stream that the test creates with CUDA itself, as a host would.
#pragma once

#include <cuda_runtime_api.h>

#include "support/harness.hpp"

#define CHECK_CUDA(call) REQUIRE(static_cast<int>(call) == 0)

namespace oprack::test {

class OwnStream {
 public:
  explicit OwnStream(unsigned flags = cudaStreamNonBlocking) {
    CHECK_CUDA(cudaStreamCreateWithFlags(&native, flags));
  }
  OwnStream(const OwnStream&) = delete;
  ~OwnStream() { cudaStreamDestroy(native); }

  cudaStream_t native = nullptr;
};

}  // namespace oprack::test
