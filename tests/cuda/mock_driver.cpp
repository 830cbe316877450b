// A libcuda.so.1 whose start-up result and version come from the environment.
#include <cuda.h>

#include <cstdlib>

namespace {

int setting(const char* name) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : 0;
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) { return static_cast<CUresult>(setting("MOCK_CUDA_RESULT")); }

CUresult cuDriverGetVersion(int* version) {
  *version = setting("MOCK_CUDA_VERSION");
  return CUDA_SUCCESS;
}
