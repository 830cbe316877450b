// Kernels that are a "pointwise/1" program: the pack chains sub-kernels, and the device runs them.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "oprack/abi/fusion.h"
#include "oprack/sdk/growth.hpp"
#include "oprack/sdk/kernel.hpp"

namespace oprack::sdk {

// A program's inputs, outputs and scalars are those of the launch, in order, without the operands
// that were left out.
class Program {
 public:
  struct Value {
    int32_t index;
    oprack_dtype dtype;
  };

  // All inputs come before the first step.
  Value input(const Layout& layout) {
    if (!steps_.empty()) fail(OPRACK_PACK_ERROR, "a program's inputs come before its steps");
    inputs_.push_back(layout);
    return {count(inputs_) - 1, layout.dtype};
  }

  // The sub-kernel must outlive every plan, so make it a constant.
  Value apply(const oprack_subkernel& subkernel, const std::vector<Value>& inputs,
              int32_t first_scalar = 0) {
    if (count(inputs) != subkernel.input_count) {
      fail(OPRACK_PACK_ERROR, "a sub-kernel takes ", subkernel.input_count, " inputs, not ",
           inputs.size());
    }
    steps_.push_back({sizeof(oprack_step), first_scalar, &subkernel, nullptr});
    for (const Value& value : inputs) step_inputs_.push_back(value.index);
    return {count(inputs_) + count(steps_) - 1, subkernel.output_dtype};
  }

  void output(const Layout& layout, Value result) {
    outputs_.push_back(layout);
    results_.push_back(result.index);
  }

  // Calls `use` with the program in the ABI's form, which is valid only during that call.
  template <class Use>
  void lend(Use use) const {
    std::vector<oprack_step> steps = steps_;
    const int32_t* next = step_inputs_.data();
    for (oprack_step& step : steps) {
      step.inputs = next;
      next += step.subkernel->input_count;
    }
    use(oprack_program{sizeof(oprack_program), count(inputs_), count(outputs_), count(steps),
                       pointers_to(inputs_).data(), pointers_to(outputs_).data(),
                       pointers_to(steps).data(), results_.data(), 0, 0});
  }

 private:
  template <class T>
  static int32_t count(const std::vector<T>& items) {
    return static_cast<int32_t>(items.size());
  }

  template <class T>
  static std::vector<const T*> pointers_to(const std::vector<T>& items) {
    std::vector<const T*> pointers(items.size());
    for (size_t i = 0; i < items.size(); ++i) pointers[i] = &items[i];
    return pointers;
  }

  std::vector<Layout> inputs_;
  std::vector<Layout> outputs_;
  std::vector<oprack_step> steps_;
  std::vector<int32_t> step_inputs_;
  std::vector<int32_t> results_;
};

using ProgramBuilder = Program (*)(const Arguments&);

namespace detail {

struct ProgramPlan {
  const oprack_pointwise* device;
  void* plan;
  // The numbers of operands if an absent one comes before a given one, so that a launch must close
  // the gap. Otherwise both are 0.
  int spread_inputs = 0;
  int spread_outputs = 0;
};

inline bool has_gaps(const Arguments& arguments) {
  for (int i = 1; i < OPRACK_MAX_OPERANDS; ++i) {
    if (arguments.has_input(i) && !arguments.has_input(i - 1)) return true;
    if (arguments.has_output(i) && !arguments.has_output(i - 1)) return true;
  }
  return false;
}

[[gnu::noinline]] inline oprack_status plan_program(ProgramBuilder build,
                                                    const oprack_request* given,
                                                    oprack_planned* planned, oprack_error* error) {
  return guard(error, [&] {
    const Request request(*given);
    auto made = std::make_unique<ProgramPlan>();
    made->device = &request.host().extension<oprack_pointwise>(OPRACK_POINTWISE_EXTENSION);
    if (has_gaps(request)) {
      made->spread_inputs = request.input_count();
      made->spread_outputs = request.output_count();
    }
    build(request).lend([&](const oprack_program& program) {
      checked(made->device->plan, made->device, &program, &made->plan);
    });
    planned->plan = made.release();
  });
}

[[gnu::noinline]] inline oprack_status launch_without_gaps(const ProgramPlan& made,
                                                           const oprack_launch* launch,
                                                           oprack_error* error) {
  const void* inputs[OPRACK_MAX_OPERANDS] = {};
  for (int i = 0, kept = 0; i < made.spread_inputs; ++i) {
    if (launch->inputs[i]) inputs[kept++] = launch->inputs[i];
  }
  void* outputs[OPRACK_MAX_OPERANDS] = {};
  for (int i = 0, kept = 0; i < made.spread_outputs; ++i) {
    if (launch->outputs[i]) outputs[kept++] = launch->outputs[i];
  }
  oprack_launch closed = at_current_size(launch);
  closed.inputs = inputs;
  closed.outputs = outputs;
  return made.device->launch(made.plan, &closed, error);
}

inline oprack_status launch_program(const void* plan, const oprack_launch* launch,
                                    oprack_error* error) {
  const auto* made = static_cast<const ProgramPlan*>(plan);
  if (made->spread_outputs > 0) return launch_without_gaps(*made, launch, error);
  return made->device->launch(made->plan, launch, error);
}

inline void destroy_program(void* plan) {
  const std::unique_ptr<ProgramPlan> made(static_cast<ProgramPlan*>(plan));
  made->device->destroy(made->plan);
}

[[gnu::noinline]] inline oprack_status describe_program(ProgramBuilder build,
                                                        const oprack_request* request,
                                                        oprack_program_reader read, void* context,
                                                        oprack_error* error) {
  return guard(error, [&] {
    build(Request(*request)).lend([&](const oprack_program& program) {
      checked(read, context, &program);
    });
  });
}

template <ProgramBuilder build>
const void* program_extension([[maybe_unused]] const char* name) {
#if !defined(OPRACK_FUSION_NONE)
  static constexpr oprack_fusion fusion{
      sizeof(oprack_fusion),
      [](const oprack_request* request, oprack_program_reader read, void* context,
         oprack_error* error) { return describe_program(build, request, read, context, error); }};
  if (name && name == std::string_view(OPRACK_FUSION_EXTENSION)) return &fusion;
#endif
  return nullptr;
}

}  // namespace detail

template <ProgramBuilder build>
constexpr oprack_kernel describe_program_kernel(const KernelOptions& options) {
  oprack_kernel kernel = detail::kernel_with(options);
  kernel.plan = [](const oprack_request* request, oprack_planned* planned, oprack_error* error) {
    return detail::plan_program(build, request, planned, error);
  };
  kernel.launch = detail::launch_program;
  kernel.destroy = detail::destroy_program;
  kernel.extension = detail::program_extension<build>;
  return kernel;
}

}  // namespace oprack::sdk

#define OPRACK_DETAIL_PROGRAM_KERNEL(variable, build, ...)          \
  static constexpr oprack_kernel variable =                         \
      ::oprack::sdk::describe_program_kernel<build>({__VA_ARGS__}); \
  OPRACK_REGISTER_KERNEL(&variable)

// OPRACK_PROGRAM_KERNEL(build, .op = "mypack.myop", ...), with a ProgramBuilder and the fields of
// KernelOptions. List the file under PROGRAMS in oprack_add_pack().
#define OPRACK_PROGRAM_KERNEL(build, ...) \
  OPRACK_DETAIL_PROGRAM_KERNEL(OPRACK_DETAIL_UNIQUE(oprack_kernel_), build, __VA_ARGS__)
