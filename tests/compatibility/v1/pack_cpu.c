/* A pack's schemas and CPU kernels, as written for version 1. `twice` uses the extensions for
 * elementwise work, and `head` every service of the host. */
#include <oprack/abi/fusion.h>
#include <oprack/abi/library.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call) do { const oprack_status got = call; if (got != OPRACK_OK) return got; } while (0)
#define OPERAND(...) &(const oprack_operand){.struct_size = sizeof(oprack_operand), __VA_ARGS__}
#define ATTRIBUTE(...) \
  &(const oprack_attribute){.struct_size = sizeof(oprack_attribute), __VA_ARGS__}

static const oprack_schema twice_schema = {
    .struct_size = sizeof twice_schema, .version = 1, .name = "twice", .summary = "2 x",
    .input_count = 1, .output_count = 1,
    .inputs = (const oprack_operand*[]){OPERAND(.name = "x", .dtypes = "f32", .axes = "")},
    .outputs = (const oprack_operand*[]){OPERAND(.name = "out", .dtypes = "common", .axes = "")}};

static void twice_tile(const void* const* inputs, void* output, const oprack_scalar* scalars,
                       int64_t count) {
  for (int64_t i = 0; i < count; ++i) ((float*)output)[i] = 2 * ((const float*)inputs[0])[i];
}

static oprack_status describe_twice(const oprack_request* request, oprack_program_reader read,
                                    void* context, oprack_error* error) {
  static const oprack_dtype f32 = {OPRACK_CODE_FLOAT, 32, 1};
  static const oprack_subkernel subkernel = {
      .struct_size = sizeof subkernel, .input_count = 1, .output_dtype = {OPRACK_CODE_FLOAT, 32, 1},
      .input_dtypes = &f32, .tile = twice_tile};
  const oprack_step step = {
      .struct_size = sizeof step, .subkernel = &subkernel, .inputs = (int32_t[]){0}};
  const oprack_program program = {
      .struct_size = sizeof program, .input_count = 1, .output_count = 1, .step_count = 1,
      .inputs = request->arguments->inputs, .outputs = request->arguments->outputs,
      .steps = (const oprack_step*[]){&step}, .results = (int32_t[]){1}};
  return read(context, &program, error);
}

typedef struct Twice {
  const oprack_pointwise* engine;
  void* plan;
} Twice;

static oprack_status plan_program(void* context, const oprack_program* program,
                                  oprack_error* error) {
  Twice* twice = context;
  return twice->engine->plan(twice->engine, program, &twice->plan, error);
}

static oprack_status plan_twice(const oprack_request* request, oprack_planned* planned,
                                oprack_error* error) {
  Twice twice = {request->host->extension(request->host, OPRACK_POINTWISE_EXTENSION), NULL};
  if (!twice.engine) return oprack_fail(error, OPRACK_UNSUPPORTED, "there is no engine");
  TRY(describe_twice(request, plan_program, &twice, error));
  planned->plan = memcpy(malloc(sizeof twice), &twice, sizeof twice);
  return OPRACK_OK;
}

static oprack_status launch_twice(const void* plan, const oprack_launch* launch,
                                  oprack_error* error) {
  const Twice* twice = plan;
  return twice->engine->launch(twice->plan, launch, error);
}

static void destroy_twice(void* plan) {
  const Twice* twice = plan;
  twice->engine->destroy(twice->plan);
  free(plan);
}

static const void* twice_extension(const char* name) {
  static const oprack_fusion fusion = {sizeof fusion, describe_twice};
  return strcmp(name, OPRACK_FUSION_EXTENSION) == 0 ? &fusion : NULL;
}

static const oprack_kernel twice_kernel = {
    .struct_size = sizeof twice_kernel, .flags = OPRACK_KERNEL_CAPTURABLE, .op = "frozen.twice",
    .name = "tile", .schema_version = 1, .in_place_inputs = 1, .plan = plan_twice,
    .launch = launch_twice, .destroy = destroy_twice, .extension = twice_extension};

static oprack_status infer_head(const oprack_arguments* arguments, oprack_layout* const* outputs,
                                oprack_error* error) {
  const int64_t count = arguments->attributes[0]->number.integer;
  if (count > arguments->inputs[0]->shape[arguments->inputs[0]->rank - 1]) {
    return oprack_fail(error, OPRACK_INVALID_ARGUMENT, "x has fewer than %d values", (int)count);
  }
  outputs[0]->shape[outputs[0]->rank - 1] = count;
  return OPRACK_OK;
}

static const oprack_schema head_schema = {
    .struct_size = sizeof head_schema, .version = 1, .name = "head",
    .summary = "The first values of factor 2 x + offset", .details = "offset is a setting.",
    .input_count = 1, .output_count = 1, .attribute_count = 3,
    .inputs = (const oprack_operand*[]){OPERAND(.name = "x", .dtypes = "f32", .axes = "n")},
    .outputs = (const oprack_operand*[]){OPERAND(.name = "out", .dtypes = "common", .axes = "k")},
    .attributes = (const oprack_attribute*[]){
        ATTRIBUTE(.name = "count", .kind = OPRACK_KIND_INTEGER),
        ATTRIBUTE(.name = "factor", .kind = OPRACK_KIND_REAL, .default_value = "1",
                  .flags = OPRACK_ARGUMENT_AT_LAUNCH),
        ATTRIBUTE(.name = "sign", .kind = OPRACK_KIND_ENUM, .default_value = "plus",
                  .choices = "plus minus|negative")},
    .data_error = "value {} is negative", .infer = infer_head};

typedef struct Head {
  const oprack_host* host;
  void* twice;
  void* offset;
  int64_t count, stride;
  float sign;
} Head;

static oprack_status supports_head(const oprack_request* request, oprack_error* error) {
  const int32_t rank = request->arguments->inputs[0]->rank;
  return rank == 1 ? OPRACK_OK : oprack_fail(error, OPRACK_UNSUPPORTED, "the rank is %d", rank);
}

static oprack_status plan_head(const oprack_request* request, oprack_planned* planned,
                               oprack_error* error) {
  const oprack_host* host = request->host;
  const oprack_layout* out = request->arguments->outputs[0];
  Head head = {.host = host, .count = out->shape[0], .stride = out->strides[0],
               .sign = request->arguments->attributes[2]->number.integer == 1 ? -1 : 1};
  oprack_layout doubled = *request->arguments->inputs[0];
  doubled.strides[0] = 1;
  const oprack_nested_request nested = {
      .struct_size = sizeof nested, .input_count = 1, .output_count = 1, .op = "frozen.twice",
      .inputs = request->arguments->inputs, .outputs = (const oprack_layout*[]){&doubled}};
  oprack_planned inner = {.struct_size = sizeof inner};
  TRY(host->plan_nested(host, &nested, &inner, error));
  head.twice = inner.plan;
  TRY(host->allocate(host, sizeof(float), &head.offset, error));
  TRY(host->upload(host, head.offset, request->state, sizeof(float), error));
  planned->plan = memcpy(malloc(sizeof head), &head, sizeof head);
  planned->workspace_bytes = doubled.shape[0] * sizeof(float);
  return OPRACK_OK;
}

typedef struct Job {
  const Head* head;
  const oprack_launch* launch;
} Job;

static oprack_status write_value(void* context, int64_t index, int32_t worker,
                                 oprack_error* error) {
  const Head* head = ((Job*)context)->head;
  const oprack_launch* launch = ((Job*)context)->launch;
  if (worker >= head->host->thread_count) return oprack_fail(error, OPRACK_PACK_ERROR, "no worker");
  ((float*)launch->outputs[0])[index * head->stride] =
      head->sign * (float)launch->scalars[0].real * ((float*)launch->workspace)[index] +
      *(float*)head->offset;
  return OPRACK_OK;
}

static oprack_status launch_head(const void* plan, const oprack_launch* launch,
                                 oprack_error* error) {
  const Head* head = plan;
  const oprack_launch inner = {
      .struct_size = sizeof inner, .inputs = launch->inputs, .outputs = &launch->workspace,
      .stream = launch->stream, .report = launch->report, .report_tag = launch->report_tag};
  TRY(head->host->launch_nested(head->twice, &inner, error));
  for (int64_t i = 0; i < head->count; ++i) {
    const int64_t report = launch->report_tag | i;
    if (((float*)launch->workspace)[i] < 0 && report < *launch->report) *launch->report = report;
  }
  return head->host->parallel_for(head->host, head->count, write_value, &(Job){head, launch}, error);
}

static void destroy_head(void* plan) {
  const Head* head = plan;
  head->host->destroy_nested(head->twice);
  head->host->free(head->host, head->offset);
  free(plan);
}

static const oprack_kernel head_kernel = {
    .struct_size = sizeof head_kernel, .op = "frozen.head", .name = "tasks", .schema_version = 1,
    .supports = supports_head, .plan = plan_head, .launch = launch_head, .destroy = destroy_head};

/* The state is the offset. */
static oprack_status init(const oprack_host* host, void** state, oprack_error* error) {
  if (host->abi_version < 1 || !OPRACK_HAS_FIELD(oprack_host, host, destroy_nested) ||
      strcmp(host->device->kind, "cpu") != 0) {
    return oprack_fail(error, OPRACK_PACK_ERROR, "the host is not as version 1 promised");
  }
  const char* setting = host->setting(host, "frozen.offset");
  const float offset = setting ? strtof(setting, NULL) : 0;
  *state = memcpy(malloc(sizeof offset), &offset, sizeof offset);
  host->log(host, OPRACK_LOG_INFO, "the frozen pack is ready");
  return OPRACK_OK;
}

const oprack_library* oprack_library_entry(void) {
  static const oprack_schema* const schemas[] = {&twice_schema, &head_schema};
  static const oprack_kernel* const kernels[] = {&twice_kernel, &head_kernel};
  static const oprack_library library = {
      .struct_size = sizeof library, .abi_version = 1, .pack = "frozen", .version = "1.2.3",
      .summary = "A \"frozen\" pack", .device = "cpu", .schema_count = 2, .kernel_count = 2,
      .schemas = schemas, .kernels = kernels, .init = init, .shutdown = free};
  return &library;
}
