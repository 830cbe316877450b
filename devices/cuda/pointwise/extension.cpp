// Plans and launches pointwise programs.
#include "pointwise/extension.hpp"

#include "pointwise/source.hpp"

namespace oprack::cuda {
namespace {

// Programmatic dependent launch needs Hopper, and a graph can capture it only from CUDA 12.3 on.
Program program_for(const oprack_program* given, const KernelCache& kernels) {
  Program program(given);
  program.starts_early &= kernels.compute_capability() >= 90 && api().version >= 12030;
  return program;
}

class Plan {
 public:
  Plan(const Program& program, KernelCache& kernels)
      : schedule_(make_schedule(program)),
        kernel_(kernels.get(kernel_source(program, schedule_))),
        starts_early_(program.starts_early) {}

  void launch(const oprack_launch& given) const {
    Arguments arguments;
    schedule_.fill(arguments, given);
    void* parameters[] = {arguments.data(), const_cast<unsigned char*>(schedule_.geometry.data())};
    CUlaunchAttribute early_start{};
    early_start.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early_start.value.programmaticStreamSerializationAllowed = 1;
    CUlaunchConfig grid{};
    grid.gridDimX = schedule_.blocks;
    grid.blockDimX = schedule_.variant.threads;
    grid.gridDimY = grid.gridDimZ = grid.blockDimY = grid.blockDimZ = 1;
    grid.hStream = static_cast<CUstream>(given.stream);
    grid.attrs = &early_start;
    grid.numAttrs = starts_early_ ? 1 : 0;
    check(api().launch(&grid, kernel_->function(), parameters, nullptr), "launch a kernel");
  }

 private:
  Schedule schedule_;
  std::shared_ptr<const Kernel> kernel_;
  bool starts_early_;
};

oprack_status plan(const oprack_pointwise* self, const oprack_program* program, void** planned,
                   oprack_error* error) {
  return sdk::guard(error, [&] {
    KernelCache& kernels = *static_cast<KernelCache*>(self->device);
    *planned = new Plan(program_for(program, kernels), kernels);
  });
}

oprack_status launch(const void* planned, const oprack_launch* given, oprack_error* error) {
  return sdk::guard(error, [&] { static_cast<const Plan*>(planned)->launch(*given); });
}

void destroy(void* planned) { delete static_cast<Plan*>(planned); }

oprack_status show_source(const oprack_pointwise* self, const oprack_program* given,
                          oprack_text_reader read, void* context, oprack_error* error) {
  return sdk::guard(error, [&] {
    const Program program = program_for(given, *static_cast<KernelCache*>(self->device));
    sdk::checked(read, context, kernel_source(program, make_schedule(program)).c_str());
  });
}

}  // namespace

oprack_pointwise pointwise_extension(KernelCache& kernels) {
  return {sizeof(oprack_pointwise), &kernels, plan, launch, destroy, show_source};
}

}  // namespace oprack::cuda
