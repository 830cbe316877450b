// Runs a generated kernel on the CPU, to check its index arithmetic where there is no GPU.
#include <dlfcn.h>

#include <fstream>
#include <map>

#include "cuda/programs.hpp"
#include "pointwise/source.hpp"

namespace oprack::test {
namespace {

// A kernel has at most one barrier, and stores nothing before it. So each block first runs all its
// threads up to the barrier, and then runs them again to the end.
constexpr const char* before_kernel = R"(
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __forceinline__ inline
#define __shared__ static
#define __syncthreads() if (!is_past_barrier) return
#define memcpy __builtin_memcpy
static bool is_past_barrier;
static struct { unsigned x; } blockIdx, threadIdx;
static unsigned __umulhi(unsigned long a, unsigned long b) { return a * b >> 32; }
static unsigned long __umul64hi(__uint128_t a, __uint128_t b) { return a * b >> 64; }
)";

constexpr const char* after_kernel = R"(
extern "C" [[gnu::visibility("default")]]
void run_grid(unsigned blocks, const Arguments* arguments, const Geometry* geometry) {
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (int pass = 0; pass < 2; ++pass) {
      is_past_barrier = pass == 1;
      for (threadIdx.x = 0; threadIdx.x < Program::threads; ++threadIdx.x) geometry->run(*arguments);
    }
  }
}
)";

using RunGrid = void(unsigned blocks, const void* arguments, const void* geometry);

RunGrid* build(const std::string& source) {
  const std::string stem = scratch_folder() + "/kernel";
  std::ofstream(stem + ".cpp") << before_kernel << source << after_kernel;
  // A misaligned vector is a fault on the GPU, so it traps here too.
  const std::string command = sdk::concat(
      "'" HOST_COMPILER "' -std=c++20 -w -shared -fPIC -fvisibility=hidden -fsanitize=alignment ",
      "-fsanitize-undefined-trap-on-error -o '", stem, ".so' '", stem, ".cpp'");
  REQUIRE(std::system(command.c_str()) == 0);
  void* library = dlopen((stem + ".so").c_str(), RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != nullptr);
  return reinterpret_cast<RunGrid*>(dlsym(library, "run_grid"));
}

}  // namespace

void run_emulated(const Chain& chain, const std::vector<Buffer>& buffers) {
  const cuda::Program program(&chain.program);
  const cuda::Schedule schedule = cuda::make_schedule(program);
  const std::string source = cuda::kernel_source(program, schedule);
  static std::map<std::string, RunGrid*> built;
  RunGrid*& run_grid = built[source];
  if (!run_grid) run_grid = build(source);

  std::vector<void*> pointers;
  pointers.reserve(buffers.size());
  for (const Buffer& buffer : buffers) pointers.push_back(&buffer.bytes[buffer.origin]);
  cuda::Arguments arguments;
  schedule.fill(arguments, chain.launch(pointers));
  run_grid(schedule.blocks, arguments.data(), schedule.geometry.data());
}

}  // namespace oprack::test
