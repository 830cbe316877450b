/* A whole pack in C, on the ABI alone: plain.clamp(x; low=0, high=1). */
#include <oprack/abi/library.h>
#include <stdlib.h>

static const oprack_operand x = {
    .struct_size = sizeof x, .name = "x", .help = "the values", .dtypes = "f32", .axes = ""};
static const oprack_operand out = {
    .struct_size = sizeof out, .name = "out", .help = "the result", .dtypes = "common", .axes = ""};

#define BOUND(NAME, HELP, DEFAULT)                                                             \
  &(const oprack_attribute) {                                                                  \
    .struct_size = sizeof(oprack_attribute), .flags = OPRACK_ARGUMENT_AT_LAUNCH, .name = NAME, \
    .help = HELP, .default_value = DEFAULT, .kind = OPRACK_KIND_REAL                           \
  }

static const oprack_schema schema = {
    .struct_size = sizeof schema,
    .version = 1,
    .name = "clamp",
    .summary = "min(max(x, low), high); NaN stays NaN",
    .input_count = 1,
    .output_count = 1,
    .attribute_count = 2,
    .inputs = (const oprack_operand*[]){&x},
    .outputs = (const oprack_operand*[]){&out},
    .attributes = (const oprack_attribute*[]){BOUND("low", "the least result", "0"),
                                              BOUND("high", "the greatest result", "1")}};

/* The request is valid only while planning, so the plan keeps copies. */
typedef struct Plan {
  oprack_layout x, out;
} Plan;

static oprack_status make_plan(const oprack_request* request, oprack_planned* planned,
                               oprack_error* error) {
  Plan* plan = malloc(sizeof *plan);
  if (!plan) return oprack_fail(error, OPRACK_OUT_OF_MEMORY, "no memory for a plan");
  *plan = (Plan){*request->arguments->inputs[0], *request->arguments->outputs[0]};
  planned->plan = plan;
  return OPRACK_OK;
}

static void clamp(const Plan* plan, int axis, const float* from, float* to, float low, float high) {
  if (axis == plan->out.rank) {
    const float raised = *from < low ? low : *from;
    *to = raised > high ? high : raised;
    return;
  }
  for (int64_t i = 0; i < plan->out.shape[axis]; ++i) {
    clamp(plan, axis + 1, from + i * plan->x.strides[axis], to + i * plan->out.strides[axis], low,
          high);
  }
}

static oprack_status launch(const void* plan, const oprack_launch* call, oprack_error* error) {
  (void)error;
  clamp(plan, 0, call->inputs[0], call->outputs[0], (float)call->scalars[0].real,
        (float)call->scalars[1].real);
  return OPRACK_OK;
}

static const oprack_kernel kernel = {.struct_size = sizeof kernel,
                                     .op = "plain.clamp",
                                     .name = "loop",
                                     .schema_version = 1,
                                     .in_place_inputs = 1,
                                     .plan = make_plan,
                                     .launch = launch,
                                     .destroy = free};

static const oprack_library library = {.struct_size = sizeof library,
                                       .abi_version = 1,
                                       .pack = "plain",
                                       .version = "1.0.0",
                                       .summary = "A pack in plain C",
                                       .device = "cpu",
                                       .schema_count = 1,
                                       .kernel_count = 1,
                                       .schemas = (const oprack_schema*[]){&schema},
                                       .kernels = (const oprack_kernel*[]){&kernel}};

const oprack_library* oprack_library_entry(void) { return &library; }
