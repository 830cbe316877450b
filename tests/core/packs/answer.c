/* A pack whose one operator, answer.get, writes a number. Its macros make the packs that the
 * discovery tests need: other versions, other struct sizes, and needs that cannot be met. */
#include "oprack/abi/library.h"

#ifndef ANSWER
#define ANSWER 1
#endif
#ifndef VERSION
#define VERSION "1.0.0"
#endif
#ifndef ABI
#define ABI 1
#endif
#ifndef NEEDS
#define NEEDS NULL
#endif

/* As a newer SDK would write a struct, or an older one whose struct ended before `field`. Whatever
 * lies past the stated size would crash the core if it were used. */
#if defined(LONGER)
#define SIZE(type, field) (sizeof(type) + 8)
#define PAST_END(type) 0
#elif defined(SHORTER)
#define SIZE(type, field) offsetof(type, field)
#define PAST_END(type) ((type)1)
#else
#define SIZE(type, field) sizeof(type)
#define PAST_END(type) 0
#endif
#define WITH_TAIL(type) \
  struct {              \
    type known;         \
    uint64_t tail;      \
  }

#ifdef NEEDS_HELPER
int helper_answer(void);
#undef ANSWER
#define ANSWER helper_answer()
#endif

static oprack_status plan(const oprack_request* request, oprack_planned* planned,
                          oprack_error* error) {
  (void)request, (void)planned, (void)error;
  return OPRACK_OK;
}

static oprack_status launch(const void* state, const oprack_launch* given, oprack_error* error) {
  (void)state, (void)error;
  *(int32_t*)given->outputs[0] = ANSWER;
  return OPRACK_OK;
}

typedef oprack_status (*Infer)(const oprack_arguments*, oprack_layout* const*, oprack_error*);
typedef oprack_status (*Init)(const oprack_host*, void**, oprack_error*);
typedef void (*Destroy)(void*);

static const WITH_TAIL(oprack_operand) output = {{.struct_size = SIZE(oprack_operand, scaled_by),
                                                  .name = "out",
                                                  .dtypes = "i32",
                                                  .axes = "",
                                                  .scaled_by = PAST_END(const char*)},
                                                 1};
static const oprack_operand* const outputs[] = {&output.known};

#ifdef LATE_SCALAR
static const oprack_attribute gain = {.struct_size = sizeof gain,
                                      .flags = OPRACK_ARGUMENT_AT_LAUNCH,
                                      .name = "gain",
                                      .default_value = "1",
                                      .kind = OPRACK_KIND_REAL,
                                      .since_version = 2};
static const oprack_attribute* const attributes[] = {&gain};
#endif

static const WITH_TAIL(oprack_schema) schema = {{.struct_size = SIZE(oprack_schema, infer),
                                                 .version = 1,
                                                 .name = "get",
                                                 .summary = "A number",
                                                 .output_count = 1,
                                                 .outputs = outputs,
#ifdef LATE_SCALAR
                                                 .attribute_count = 1,
                                                 .attributes = attributes,
#endif
                                                 .infer = PAST_END(Infer)},
                                                1};
static const oprack_schema* const schemas[] = {&schema.known};

static const WITH_TAIL(oprack_kernel) kernel = {{.struct_size = SIZE(oprack_kernel, destroy),
                                                 .op = "answer.get",
                                                 .name = "only",
                                                 .plan = plan,
                                                 .launch = launch,
                                                 .destroy = PAST_END(Destroy)},
                                                1};
static const oprack_kernel* const kernels[] = {&kernel.known};

static const WITH_TAIL(oprack_library) library = {{.struct_size = SIZE(oprack_library, init),
                                                   .abi_version = ABI,
                                                   .pack = "answer",
                                                   .version = VERSION,
                                                   .device = "cpu",
                                                   .needs = NEEDS,
                                                   .schema_count = 1,
                                                   .kernel_count = 1,
                                                   .schemas = schemas,
                                                   .kernels = kernels,
                                                   .init = PAST_END(Init)},
                                                  1};

const oprack_library* oprack_library_entry(void) { return &library.known; }
