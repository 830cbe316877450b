/* A driver, and a kernel for another pack's operator, as written for version 1. The host plays the
 * device. Its clock counts copies, and an event holds the count at which it was recorded. */
#define _POSIX_C_SOURCE 200809L
#include <oprack/abi/library.h>
#include <stdlib.h>
#include <string.h>

typedef struct Device {
  int depth; /* of `enter` */
  double copies;
} Device;

static oprack_status open_driver(const oprack_host* host, void** state, int32_t* device_count,
                                 oprack_error* error) {
  *device_count = 2;
  return OPRACK_OK;
}

static oprack_status describe(void* state, int32_t index, oprack_device_info* info,
                              oprack_error* error) {
  info->flags = OPRACK_DEVICE_EMULATED;
  info->processor_count = 7 + index;
  info->model = "Mock";
  info->features = "mock1 mock2";
  info->memory_bytes = 1 << 30;
  return OPRACK_OK;
}

static oprack_status open_device(void* state, int32_t index, const oprack_host* host, void** device,
                                 oprack_error* error) {
  *device = calloc(1, sizeof(Device));
  return OPRACK_OK;
}

static oprack_status enter(void* device, void** previous, oprack_error* error) {
  ++((Device*)device)->depth;
  return OPRACK_OK;
}
static void leave(void* device, void* previous) { --((Device*)device)->depth; }

static oprack_status allocate(void* device, uint64_t bytes, void** memory, oprack_error* error) {
  if (posix_memalign(memory, 256, bytes) == 0) return OPRACK_OK;
  return oprack_fail(error, OPRACK_OUT_OF_MEMORY, "the mock is full");
}
static void release(void* device, void* held) { free(held); }

static oprack_status copy(void* device, void* target, const void* source, uint64_t bytes,
                          oprack_copy_direction direction, void* stream, oprack_error* error) {
  if (((Device*)device)->depth < 1) return oprack_fail(error, OPRACK_DEVICE_ERROR, "not current");
  memmove(target, source, bytes);
  ++((Device*)device)->copies;
  return OPRACK_OK;
}

/* For streams and events alike. */
static oprack_status create(void* device, void** handle, oprack_error* error) {
  *handle = calloc(1, sizeof(double));
  return OPRACK_OK;
}
static oprack_status synchronize(void* device, void* handle, oprack_error* error) {
  return OPRACK_OK;
}

static oprack_status record_event(void* device, void* event, void* stream, oprack_error* error) {
  *(double*)event = ((Device*)device)->copies;
  return OPRACK_OK;
}
static oprack_status wait_event(void* device, void* stream, void* event, oprack_error* error) {
  return OPRACK_OK;
}
static oprack_status query_event(void* device, void* event, int32_t* done, oprack_error* error) {
  *done = 1;
  return OPRACK_OK;
}
static oprack_status elapsed_seconds(void* device, void* start, void* end, double* seconds,
                                     oprack_error* error) {
  *seconds = *(double*)end - *(double*)start;
  return OPRACK_OK;
}

static const oprack_driver driver = {
    .struct_size = sizeof driver, .dlpack_device_type = 12, .open = open_driver, .close = free,
    .describe = describe, .open_device = open_device, .close_device = free, .enter = enter,
    .leave = leave, .allocate = allocate, .free = release, .allocate_pinned = allocate,
    .free_pinned = release, .copy = copy, .create_stream = create, .destroy_stream = release,
    .synchronize_stream = synchronize, .create_event = create, .destroy_event = release,
    .record_event = record_event, .wait_event = wait_event, .synchronize_event = synchronize,
    .query_event = query_event, .elapsed_seconds = elapsed_seconds};

/* The plan is the layouts of x, y and out. */
static oprack_status plan_add(const oprack_request* request, oprack_planned* planned,
                              oprack_error* error) {
  const oprack_arguments* given = request->arguments;
  const oprack_layout layouts[] = {*given->inputs[0], *given->inputs[1], *given->outputs[0]};
  if (layouts[2].rank != 1 || layouts[2].dtype.code != OPRACK_CODE_FLOAT ||
      layouts[2].dtype.bits != 32) {
    return oprack_fail(error, OPRACK_UNSUPPORTED, "it takes vectors of f32");
  }
  planned->plan = memcpy(malloc(sizeof layouts), layouts, sizeof layouts);
  return OPRACK_OK;
}

static oprack_status launch_add(const void* plan, const oprack_launch* launch,
                                oprack_error* error) {
  const oprack_layout* layouts = plan;
  const float *x = launch->inputs[0], *y = launch->inputs[1];
  for (int64_t i = 0; i < layouts[2].shape[0]; ++i) {
    ((float*)launch->outputs[0])[i * layouts[2].strides[0]] =
        x[i * layouts[0].strides[0]] + y[i * layouts[1].strides[0]];
  }
  return OPRACK_OK;
}

const oprack_library* oprack_library_entry(void) {
  static const oprack_kernel add = {
      .struct_size = sizeof add, .op = "elementwise.add", .name = "loop", .schema_version = 1,
      .plan = plan_add, .launch = launch_add, .destroy = free};
  static const oprack_kernel* const kernels[] = {&add};
  static const oprack_library library = {
      .struct_size = sizeof library, .abi_version = 1, .pack = "frozen", .version = "1.2.3",
      .summary = "A \"frozen\" pack", .device = "mock", .variant = "second", .needs = "mock2",
      .kernel_count = 1, .kernels = kernels, .driver = &driver};
  return &library;
}
