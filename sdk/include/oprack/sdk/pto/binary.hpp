// The host's side of a PTO kernel: chooses the binary for the device, and shares work among cores.
#pragma once

#include "oprack/sdk/ascend/binary.hpp"
#include "oprack/sdk/host.hpp"
#include "oprack/sdk/loop.hpp"
#include "oprack/sdk/pto/launch.hpp"

namespace oprack::sdk::pto {

// oprack_add_pto_binary() defines one of these. A `Code` is empty if the build had no compiler for
// that target.
struct Binary {
  struct Code {
    const std::byte* begin;
    const std::byte* end;
  };

  ascend::Core core;
  Code chip;
  Code simulator;

  std::span<const std::byte> code(bool emulated) const {
    const Code& chosen = emulated ? simulator : chip;
    return {chosen.begin, chosen.end};
  }
};

// A loaded kernel. Loading is slow, so keep one for each device.
class CoreKernel {
 public:
  // Declines the request if the build has no code for this device.
  CoreKernel(ascend::Cann cann, const oprack_device_info& device, const Binary& binary,
             const char* name)
      : kernel_(cann, code_for(device, binary), binary.core, name),
        // A processor is one cube core and two vector cores.
        cores_(std::max(device.processor_count, fewest_processors) *
               (binary.core == ascend::Core::vector ? 2 : 1)) {}

  int32_t cores() const { return cores_; }
  int32_t blocks_for(int64_t tasks) const {
    return static_cast<int32_t>(std::min<int64_t>(tasks, cores_));
  }

  // Sets `arguments.blocks` to the number of cores used. The kernel divides the tasks among those.
  template <class Arguments>
  void launch(void* stream, int64_t tasks, Arguments arguments) const {
    arguments.blocks = blocks_for(tasks);
    kernel_.launch_on(stream, arguments.blocks, arguments);
  }

 private:
  static constexpr int32_t fewest_processors = 20;  // older toolkits do not give the count

  static std::span<const std::byte> code_for(const oprack_device_info& device,
                                             const Binary& binary) {
    const bool emulated = (device.flags & OPRACK_DEVICE_EMULATED) != 0;
    if (!binary.code(emulated).empty()) return binary.code(emulated);
    unsupported("the kernel was not built for the ", emulated ? "simulator" : "chip");
  }

  ascend::OwnKernel kernel_;
  int32_t cores_;
};

inline Walk walk_of(const Loop& loop, size_t operand, int64_t element_bytes) {
  Walk walk{};
  walk.rank = loop.rank;
  for (int axis = 0; axis < loop.rank; ++axis) {
    walk.shape[axis] = loop.shape[axis];
    walk.strides[axis] = loop.strides[operand][axis] * element_bytes;
  }
  return walk;
}

}  // namespace oprack::sdk::pto
