// Defines a kernel as a class. Its constructor plans, and may throw to decline or refuse:
//
//   explicit MyKernel(const Request&);
//   void launch(const Launch&) const;
//   static void supports(const Request&);  // optional: a cheap check that throws to decline
//   uint64_t workspace_bytes() const;      // optional
//   uint64_t held_bytes() const;           // optional: the size of large tables in its members
#pragma once

#include <atomic>
#include <memory>

#include "oprack/sdk/arguments.hpp"
#include "oprack/sdk/host.hpp"
#include "oprack/sdk/registration.hpp"

namespace oprack::sdk {

class Request : public Arguments {
 public:
  explicit Request(const oprack_request& raw) : Arguments(*raw.arguments), raw_(&raw) {}

  Host host() const { return Host(*raw_->host); }
  uint64_t workspace_limit() const { return raw_->workspace_limit; }
  // The object of the type that the library gave to OPRACK_STATE.
  template <class State>
  State& state() const {
    return *static_cast<State*>(raw_->state);
  }

 private:
  const oprack_request* raw_;
};

class Launch {
 public:
  explicit Launch(const oprack_launch& raw) : raw_(&raw) {}

  const oprack_launch& raw() const { return *raw_; }
  template <class T = void>
  const T* input(int index) const {
    return static_cast<const T*>(raw_->inputs[index]);
  }
  template <class T = void>
  T* output(int index = 0) const {
    return static_cast<T*>(raw_->outputs[index]);
  }
  template <class T = void>
  T* workspace() const {
    return static_cast<T*>(raw_->workspace);
  }
  // `index` counts only the attributes that are given at launch, as `scalar_index` does.
  const oprack_scalar& scalar(int index) const { return raw_->scalars[index]; }
  void* stream() const { return raw_->stream; }

  // Reports bad data from any task of a CPU kernel. The user sees the lowest index that was
  // reported.
  void report_data_error(int64_t index) const {
    const std::atomic_ref<int64_t> report(*raw_->report);
    const int64_t mine = raw_->report_tag | index;
    for (int64_t seen = report.load(); mine < seen && !report.compare_exchange_weak(seen, mine);) {
    }
  }

 private:
  const oprack_launch* raw_;
};

struct KernelOptions {
  const char* op = nullptr;  // "pack.operator"
  const char* name = "default";
  int32_t priority = 0;
  // The inputs that an output may overwrite: "c" for the first output, "y=x" for the output y, or
  // "*" for any input and output.
  const char* in_place = nullptr;
  uint64_t in_place_inputs = 0;  // the same by position: bit 16 j + i lets output j be input i
  uint32_t flags = OPRACK_KERNEL_CAPTURABLE;
  uint32_t schema_version = 1;
};

namespace detail {

// Returns a descriptor whose function pointers are still null.
constexpr oprack_kernel kernel_with(const KernelOptions& options) {
  oprack_kernel kernel{};
  kernel.struct_size = sizeof kernel;
  kernel.flags = options.flags;
  kernel.op = options.op;
  kernel.name = options.name;
  kernel.schema_version = options.schema_version;
  kernel.priority = options.priority;
  kernel.in_place_inputs = options.in_place_inputs;
  kernel.in_place = options.in_place;
  return kernel;
}

template <class Kernel>
uint64_t workspace_of(const Kernel& kernel) {
  if constexpr (requires { kernel.workspace_bytes(); }) return kernel.workspace_bytes();
  return 0;
}

template <class Kernel>
uint64_t held_by(const Kernel& kernel) {
  if constexpr (requires { kernel.held_bytes(); }) return kernel.held_bytes();
  return 0;
}

template <class Kernel>
struct KernelAdapter {
  static oprack_status supports([[maybe_unused]] const oprack_request* request,
                                oprack_error* error) {
    return guard(error, [&] {
      if constexpr (requires { Kernel::supports(Request(*request)); }) {
        Kernel::supports(Request(*request));
      }
    });
  }

  static oprack_status plan(const oprack_request* request, oprack_planned* planned,
                            oprack_error* error) {
    return guard(error, [&] {
      auto kernel = std::make_unique<Kernel>(Request(*request));
      if constexpr (requires { kernel->workspace_bytes(); }) {
        planned->workspace_bytes = kernel->workspace_bytes();
      }
      if (OPRACK_HAS_FIELD(oprack_planned, planned, held_bytes)) {
        planned->held_bytes = sizeof(Kernel) + held_by(*kernel);
      }
      planned->plan = kernel.release();
    });
  }

  static oprack_status launch(const void* kernel, const oprack_launch* given, oprack_error* error) {
    return guard(error, [&] { static_cast<const Kernel*>(kernel)->launch(Launch(*given)); });
  }

  static void destroy(void* kernel) { delete static_cast<Kernel*>(kernel); }
};

template <class State>
inline constexpr Lifecycle lifecycle_of{
    [](const oprack_host* host, void** state, oprack_error* error) {
      return guard(error, [&] { *state = new State(Host(*host)); });
    },
    [](void* state) { delete static_cast<State*>(state); }};

}  // namespace detail

template <class Kernel>
constexpr oprack_kernel describe_kernel(const KernelOptions& options) {
  using Adapter = detail::KernelAdapter<Kernel>;
  oprack_kernel kernel = detail::kernel_with(options);
  kernel.supports = Adapter::supports;
  kernel.plan = Adapter::plan;
  kernel.launch = Adapter::launch;
  kernel.destroy = Adapter::destroy;
  return kernel;
}

}  // namespace oprack::sdk

#define OPRACK_DETAIL_KERNEL(variable, Kernel, ...)                                                \
  static constexpr oprack_kernel variable = ::oprack::sdk::describe_kernel<Kernel>({__VA_ARGS__}); \
  OPRACK_REGISTER_KERNEL(&variable)

// OPRACK_KERNEL(MyKernel, .op = "mypack.myop", ...), with the fields of KernelOptions.
#define OPRACK_KERNEL(Kernel, ...) \
  OPRACK_DETAIL_KERNEL(OPRACK_DETAIL_UNIQUE(oprack_kernel_), Kernel, __VA_ARGS__)

// At most once in a library: one State(Host) is made for each runtime and device, on first use.
#define OPRACK_STATE(State)                                                            \
  OPRACK_DETAIL_REGISTER("oprack_lifecycles", const ::oprack::sdk::detail::Lifecycle*, \
                         &::oprack::sdk::detail::lifecycle_of<State>)
