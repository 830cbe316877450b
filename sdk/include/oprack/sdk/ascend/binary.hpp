// Loads a pack's own compiled kernels, and launches them.
#pragma once

#include "oprack/sdk/ascend/queue.hpp"

namespace oprack::sdk::ascend {

// The cores that a binary was built for, by CANN's magic numbers.
enum class Core : uint32_t { both = 0x43554245, vector = 0x41415246, cube = 0x41494343 };

// One kernel of a binary. Copies share the loaded code. Make it while planning.
class OwnKernel {
 public:
  // `binary` must outlive it.
  OwnKernel(Cann cann, std::span<const std::byte> binary, Core core, const char* name)
      : cann_(cann) {
    struct Option {
      int32_t type;
      uint32_t value[4];
    };
    struct Options {
      const Option* options;
      size_t count;
    };
    constexpr int32_t magic_option = 2;
    const Option magic{magic_option, {static_cast<uint32_t>(core)}};
    const Options options{&magic, 1};
    binary_ = cann.own("aclrtBinaryUnLoad", [&](void** loaded) {
      cann.call("aclrtBinaryLoadFromData", binary.data(), binary.size(), &options, loaded);
    });
    cann.call("aclrtBinaryGetFunction", binary_.get(), name, &function_);
  }

  // The arguments must have the kernel's parameter types; an array's `address` is a pointer.
  template <class... Arguments>
  void launch(const Queue& queue, uint32_t blocks, Arguments... arguments) const {
    if (!queue.planning()) launch_on(queue.stream(), blocks, arguments...);
  }

  template <class... Arguments>
  void launch_on(void* stream, uint32_t blocks, Arguments... arguments) const {
    void* pointers[] = {&arguments..., nullptr};
    void* const no_configuration = nullptr;
    cann_.call("aclrtLaunchKernelWithArgsArray", function_, blocks, stream, no_configuration,
               +pointers);
  }

 private:
  Cann cann_;
  std::shared_ptr<void> binary_;
  void* function_ = nullptr;
};

}  // namespace oprack::sdk::ascend
