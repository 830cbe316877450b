// A host that exits with work queued on the GPU, and uses oprack after CUDA has shut down.
#include <cstdio>
#include <optional>

#include "oprack/oprack.hpp"

namespace {

// Made before CUDA starts, so destroyed after CUDA's own exit handlers have run.
struct Survivor {
  std::optional<oprack::Runtime> runtime;
  oprack::Stream stream;
  oprack::Tensor x;

  void add() const { runtime.value().call("elementwise.add", {x, x}, {}, {{x}, &stream}); }

  ~Survivor() {
    if (!x) return;
    try {
      add();
      stream.synchronize();
    } catch (const oprack::Error& error) {
      std::printf("%s\n", error.what());
    }
    std::puts("survived");
  }
} survivor;

}  // namespace

int main() {
  try {
    const oprack::Device gpu = survivor.runtime.emplace().device("cuda");
    survivor.stream = oprack::Stream(gpu);
    survivor.x = oprack::Tensor(gpu, OPRACK_F32, {1 << 24});
    for (int i = 0; i < 200; ++i) survivor.add();
  } catch (const oprack::Error& error) {
    std::printf("%s\n", error.what());
    return 1;
  }
}
