/* Planned elementwise operations through the staged C API, as a host application writes them. */
#include <math.h>

#include "oprack/oprack.h"

enum { extent_a = 24, extent_b = 17, extent_c = 40, count = extent_a * extent_b * extent_c };

/* Everything that one operation holds, so that a failure at any stage can release it. */
typedef struct {
  oprack_runtime* runtime;
  oprack_device* device;
  oprack_descriptor* permuted;
  oprack_descriptor* in_order;
  oprack_descriptor* result;
  oprack_operation* operation;
  oprack_preference* preference;
  oprack_plan* plan;
  oprack_stream* stream;
  void* inputs[3];
  void* output;
} Workload;

static float values[3][count];
static float results[count];

#define TRY(call)                           \
  do {                                      \
    const oprack_status status = (call);    \
    if (status != OPRACK_OK) return status; \
  } while (0)

/* The first input lies as "cba", and the others and the output as "abc". */
static oprack_status plan(Workload* work, int input_count) {
  const int64_t abc[] = {extent_a, extent_b, extent_c};
  const int64_t cba[] = {extent_c, extent_b, extent_a};
  TRY(oprack_descriptor_create(OPRACK_F32, 3, cba, NULL, 0, &work->permuted));
  TRY(oprack_descriptor_create(OPRACK_F32, 3, abc, NULL, 0, &work->in_order));
  TRY(oprack_descriptor_create(OPRACK_F32, 3, abc, NULL, 0, &work->result));

  const oprack_descriptor* inputs[] = {work->permuted, work->in_order, work->in_order};
  const oprack_descriptor* outputs[] = {work->result};
  TRY(oprack_operation_create(work->runtime,
                              input_count == 2 ? "elementwise.binary" : "elementwise.trinary",
                              inputs, input_count, outputs, 1, &work->operation));
  const int32_t labels_abc[] = {'a', 'b', 'c'};
  const int32_t labels_cba[] = {'c', 'b', 'a'};
  TRY(oprack_operation_set_modes(work->operation, "a", labels_cba, 3));
  if (input_count == 3) TRY(oprack_operation_set_modes(work->operation, "b", labels_abc, 3));
  TRY(oprack_operation_set_modes(work->operation, "c", labels_abc, 3));
  TRY(oprack_operation_set_modes(work->operation, "out", labels_abc, 3));
  TRY(oprack_operation_set_attribute(work->operation, "compute", oprack_value_dtype(OPRACK_F32)));

  TRY(oprack_preference_create(OPRACK_SEARCH_DEFAULT, &work->preference));
  return oprack_plan_create(work->operation, work->device, work->preference, 0, &work->plan);
}

static oprack_status run(Workload* work, const char* device_name, int input_count) {
  TRY(oprack_runtime_create(NULL, &work->runtime));
  TRY(oprack_runtime_device(work->runtime, device_name, &work->device));
  TRY(plan(work, input_count));
  for (int i = 0; i < input_count; ++i) {
    TRY(oprack_device_allocate(work->device, sizeof values[i], &work->inputs[i]));
    TRY(oprack_copy(work->device, work->inputs[i], NULL, values[i], sizeof values[i]));
  }
  TRY(oprack_device_allocate(work->device, sizeof results, &work->output));
  TRY(oprack_stream_create(work->device, &work->stream));
  TRY(oprack_plan_execute(work->plan, (const void* const*)work->inputs, &work->output, NULL, NULL,
                          work->stream));
  return oprack_copy(NULL, results, work->device, work->output, sizeof results);
}

static void release(Workload* work) {
  for (int i = 0; i < 3; ++i) {
    if (work->inputs[i]) oprack_device_free(work->device, work->inputs[i]);
  }
  if (work->output) oprack_device_free(work->device, work->output);
  oprack_stream_release(work->stream);
  oprack_plan_release(work->plan);
  oprack_preference_release(work->preference);
  oprack_operation_release(work->operation);
  oprack_descriptor_release(work->result);
  oprack_descriptor_release(work->in_order);
  oprack_descriptor_release(work->permuted);
  oprack_runtime_release(work->runtime);
}

static int results_are_right(int input_count) {
  for (int i = 0; i < count; ++i) {
    const int a = i / (extent_b * extent_c);
    const int b = i / extent_c % extent_b;
    const int c = i % extent_c;
    double want = values[0][(c * extent_b + b) * extent_a + a];
    for (int input = 1; input < input_count; ++input) want += values[input][i];
    /* Two roundings of positive sums. */
    if (!(fabs(results[i] - want) <= 0x1p-23 * want)) return 0;
  }
  return 1;
}

/* Returns what went wrong, or null. */
const char* elementwise_workload(const char* device_name) {
  uint32_t state = 1;
  for (int i = 0; i < 3 * count; ++i) {
    state = state * 1664525 + 1013904223;
    values[i / count][i % count] = (float)state * 0x1p-32f;
  }
  for (int input_count = 2; input_count <= 3; ++input_count) {
    Workload work = {0};
    const oprack_status status = run(&work, device_name, input_count);
    release(&work);
    if (status != OPRACK_OK) return oprack_last_error();
    if (!results_are_right(input_count)) return "the results differ from the reference";
  }
  return NULL;
}
