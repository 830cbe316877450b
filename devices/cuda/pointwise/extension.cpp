// Plans and launches pointwise programs.
#include "pointwise/extension.hpp"

#include "pointwise/source.hpp"

namespace oprack::cuda {
namespace {

class Plan {
 public:
  Plan(const Program& program, KernelCache& kernels)
      : schedule_(make_schedule(program)),
        kernel_(kernels.get(kernel_source(program, schedule_))) {}

  void launch(const oprack_launch& given) const {
    Arguments arguments;
    schedule_.fill(arguments, given);
    void* parameters[] = {arguments.data(), const_cast<unsigned char*>(schedule_.geometry.data())};
    check(api().launch(kernel_.function(), schedule_.blocks, 1, 1, schedule_.variant.threads, 1, 1,
                       0, static_cast<CUstream>(given.stream), parameters, nullptr),
          "launch a kernel");
  }

 private:
  Schedule schedule_;
  Kernel kernel_;
};

oprack_status plan(const oprack_pointwise* self, const oprack_program* program, void** planned,
                   oprack_error* error) {
  return sdk::guard(error, [&] {
    *planned = new Plan(Program(program), *static_cast<KernelCache*>(self->device));
  });
}

oprack_status launch(const void* planned, const oprack_launch* given, oprack_error* error) {
  return sdk::guard(error, [&] { static_cast<const Plan*>(planned)->launch(*given); });
}

void destroy(void* planned) { delete static_cast<Plan*>(planned); }

}  // namespace

oprack_pointwise pointwise_extension(KernelCache& kernels) {
  return {sizeof(oprack_pointwise), &kernels, plan, launch, destroy};
}

}  // namespace oprack::cuda
