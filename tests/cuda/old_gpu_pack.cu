// A pack whose first kernel is built for a GPU older than any that oprack runs on.
#include "oprack/sdk/cuda.hpp"
#include "oprack/sdk/schema.hpp"

using namespace oprack::sdk;

OPRACK_OPERATOR(seven, schema) { schema.summary("The number 7").output({.dtype = "u8"}); }

namespace {

__global__ void store_seven(u8* out) { *out = 7; }

class Compiled {
 public:
  explicit Compiled(const Request& /*request*/) : function_(store_seven, 1) {}
  void launch(const Launch& launch) const {
    function_.launch(cuda::grid_of(1), launch.output<u8>(), cuda::stream_of(launch));
  }

 private:
  cuda::DeviceFunction<u8*> function_;
};

struct Portable {
  explicit Portable(const Request& /*request*/) {}
  void launch(const Launch& launch) const {
    cuda::check(cudaMemsetAsync(launch.output(), 7, 1, cuda::stream_of(launch)), "setting a byte");
  }
};

}  // namespace

OPRACK_KERNEL(Compiled, .op = "old_gpu.seven", .name = "compiled", .priority = 1);
OPRACK_KERNEL(Portable, .op = "old_gpu.seven", .name = "portable");
