// Runs a program through the driver's "pointwise/1", which the public API does not expose.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "cuda/programs.hpp"
#include "oprack/abi/library.h"

namespace oprack::test {
namespace {

const oprack_driver& load_driver() {
  void* library = nullptr;
  for (const auto& file :
       std::filesystem::directory_iterator(program_folder() / "../lib/oprack/packs/cuda")) {
    if (file.path().extension() == ".so") library = dlopen(file.path().c_str(), RTLD_NOW);
  }
  REQUIRE(library != nullptr);
  const auto entry =
      reinterpret_cast<decltype(&oprack_library_entry)>(dlsym(library, OPRACK_LIBRARY_ENTRY));
  return *entry()->driver;
}

const oprack_pointwise& open_extension() {
  static oprack_host host{};
  host.struct_size = sizeof host;
  host.log = [](const oprack_host*, oprack_log_level, const char*) {};
  host.setting = [](const oprack_host*, const char*) -> const char* { return nullptr; };

  const oprack_driver& driver = load_driver();
  static void* state = nullptr;
  static void* gpu = nullptr;
  int32_t count = 0;
  sdk::checked(driver.open, &host, &state, &count);
  sdk::checked(driver.open_device, state, 0, &host, &gpu);
  return *static_cast<const oprack_pointwise*>(driver.extension(gpu, OPRACK_POINTWISE_EXTENSION));
}

}  // namespace

void run_on_gpu(const Chain& chain, const std::vector<Buffer>& buffers) {
  static const oprack_pointwise& pointwise = open_extension();
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  std::vector<void*> copies;
  std::vector<void*> pointers;
  for (const Buffer& buffer : buffers) {
    void*& copy = copies.emplace_back();
    REQUIRE(cudaMalloc(&copy, buffer.bytes.size()) == cudaSuccess);
    CHECK(cudaMemcpy(copy, buffer.bytes.data(), buffer.bytes.size(), cudaMemcpyDefault) ==
          cudaSuccess);
    pointers.push_back(static_cast<char*>(copy) + buffer.origin);
  }

  void* plan = nullptr;
  sdk::checked(pointwise.plan, &pointwise, &chain.program, &plan);
  const oprack_launch launch = chain.launch(pointers);
  sdk::checked(pointwise.launch, plan, &launch);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  pointwise.destroy(plan);

  for (int operand = 0; operand < std::ssize(buffers); ++operand) {
    const std::span<char> bytes = buffers[operand].bytes;
    if (operand >= chain.program.input_count) {
      CHECK(cudaMemcpy(bytes.data(), copies[operand], bytes.size(), cudaMemcpyDefault) ==
            cudaSuccess);
    }
    cudaFree(copies[operand]);
  }
}

}  // namespace oprack::test
