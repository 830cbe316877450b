/* A host as written for version 1: it passes or reads each struct of the API.
 * Usage: host FOLDER_OF_PACKS */
#define _POSIX_C_SOURCE 200809L
#include <oprack/oprack.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, const char* claim, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false (last error: %s)\n", line, claim, oprack_last_error());
  exit(1);
}
#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__, __LINE__)
#define OK(...) EXPECT((__VA_ARGS__) == OPRACK_OK)
#define FAILS(status, phrase, ...) \
  EXPECT((__VA_ARGS__) == status && strstr(oprack_last_error(), phrase))
#define SAME(text, wanted) EXPECT(text && strcmp(text, wanted) == 0)

static oprack_runtime* runtime;
static oprack_device* cpu;
static int greetings, jobs, blocks;

static void note_line(void* user, oprack_log_level level, const char* message) {
  *(int*)user += level == OPRACK_LOG_INFO && strstr(message, "the frozen pack is ready");
}
static void run_job(void* user, int32_t count, void (*work)(void*), void* context) {
  ++*(int*)user;
  work(context);
}
static void* take_block(void* user, uint64_t bytes) {
  void* memory = NULL;
  ++*(int*)user;
  return posix_memalign(&memory, 256, bytes) == 0 ? memory : NULL;
}
static void return_block(void* user, void* memory, uint64_t bytes) {
  --*(int*)user;
  free(memory);
}

static oprack_tensor* parse(oprack_device* device, const char* text) {
  const oprack_parse_options options = {.struct_size = sizeof options, .literal_dtype = OPRACK_F32};
  oprack_tensor* tensor;
  OK(oprack_tensor_parse(device, text, &options, &tensor));
  return tensor;
}

/* Releases the tensor, and says whether it held these two values. */
static int held(oprack_tensor* tensor, float first, float second) {
  const oprack_layout* layout = oprack_tensor_layout(tensor);
  EXPECT(layout->rank == 1 && layout->shape[0] == 2 && layout->strides[0] == 1);
  SAME(oprack_dtype_name(layout->dtype), "f32");
  float values[2];
  OK(oprack_copy(NULL, values, oprack_tensor_device(tensor), oprack_tensor_data(tensor), 8));
  oprack_tensor_release(tensor);
  return values[0] == first && values[1] == second;
}

static void read_catalog(void) {
  const oprack_catalog* catalog;
  OK(oprack_catalog_create(runtime, 0, &catalog));
  EXPECT(catalog->folder_count >= 1 && catalog->device_count == 1);
  SAME(catalog->devices[0]->info->kind, "cpu");
  const oprack_pack_info* pack = catalog->packs[0];
  SAME(pack->name, "frozen");
  SAME(pack->version, "1.2.3");
  SAME(pack->summary, "A \"frozen\" pack");
  EXPECT(!pack->skipped && pack->operator_count == 2 && pack->library_count == 2);
  SAME(pack->libraries[1]->device, "mock");
  SAME(pack->libraries[1]->variant, "second");
  EXPECT(pack->libraries[1]->is_driver && !pack->libraries[0]->is_driver);
  const oprack_operator_info* head = NULL;
  for (int i = 0; i < catalog->operator_count; ++i) {
    if (strcmp(catalog->operators[i]->name, "frozen.head") == 0) head = catalog->operators[i];
  }
  EXPECT(head && head->device_count == 1 && head->kernel_count == 1);
  SAME(head->summary, "The first values of factor 2 x + offset");
  SAME(head->kernels[0]->name, "frozen.cpu.tasks");
  oprack_catalog_release(catalog);

  const oprack_schema* schema;
  OK(oprack_runtime_schema(runtime, "frozen.head", &schema));
  SAME(schema->inputs[0]->axes, "n");
  SAME(schema->attributes[2]->choices, "plus minus|negative");
}

static void call_once(void) {
  oprack_tensor *x = parse(cpu, "1,2,-3"), *out = NULL;
  const oprack_tensor* inputs[] = {x};
  oprack_named_value attributes[] = {{"count", oprack_value_integer(2)},
                                     {"factor", oprack_value_real(1.5)},
                                     {"sign", oprack_value_text("negative")}};
  oprack_invoke_options options = {.struct_size = sizeof options, .kernel = "tasks"};
  OK(oprack_invoke(runtime, "frozen.head", inputs, 1, &out, 1, attributes, 3, &options));
  EXPECT(held(out, 97, 94) && greetings == 1 && jobs > 0);

  out = NULL;
  options.kernel = "absent";
  FAILS(OPRACK_NOT_FOUND, "absent",
        oprack_invoke(runtime, "frozen.head", inputs, 1, &out, 1, attributes, 1, &options));
  attributes[0].value = oprack_value_integer(3);
  FAILS(OPRACK_DATA_ERROR, "value 2 is negative",
        oprack_invoke(runtime, "frozen.head", inputs, 1, &out, 1, attributes, 1, NULL));
  attributes[0].value = oprack_value_integer(4);
  FAILS(OPRACK_INVALID_ARGUMENT, "x has fewer than 4 values",
        oprack_invoke(runtime, "frozen.head", inputs, 1, &out, 1, attributes, 1, NULL));
  oprack_tensor_release(x);
}

/* The lists of operands and scalars are as long as version 1 of the operator needed. */
static void plan_and_execute(void) {
  oprack_descriptor* square;
  OK(oprack_descriptor_create(OPRACK_F32, 2, (int64_t[]){2, 2}, NULL, 0, &square));
  oprack_operation* operation;
  OK(oprack_operation_create(runtime, "elementwise.binary",
                             (const oprack_descriptor*[]){square, square}, 2, NULL, 0, &operation));
  OK(oprack_operation_set_attribute(operation, "modes", oprack_value_text("ba,ab->ab")));
  oprack_layout inferred;
  OK(oprack_operation_infer(operation, 0, &inferred));
  EXPECT(inferred.struct_size == sizeof inferred && inferred.rank == 2 && inferred.strides[0] == 2);

  oprack_plan* plan;
  OK(oprack_plan_create(operation, cpu, NULL, OPRACK_NO_WORKSPACE_LIMIT, &plan));
  const float x[] = {1, 2, 3, 4};
  float out[4];
  OK(oprack_plan_execute(plan, (const void*[]){x, x}, (void*[]){out},
                         (oprack_scalar[]){{.real = 10}, {.real = -1}}, NULL, NULL));
  EXPECT(out[0] == 9 && out[1] == 28 && out[2] == 17 && out[3] == 36);
  oprack_plan_release(plan);
  oprack_operation_release(operation);
  oprack_descriptor_release(square);
}

/* The old pack's operator fuses with one of today's. */
static void run_graph(void) {
  oprack_graph* graph;
  OK(oprack_graph_create(runtime, &graph));
  const oprack_graph_step steps[] = {
      {.struct_size = sizeof steps[0], .op = "frozen.twice", .input_count = 1, .output_count = 1,
       .inputs = (const char*[]){"x"}, .outputs = (const char*[]){"doubled"}},
      {.struct_size = sizeof steps[0], .op = "elementwise.binary", .input_count = 2,
       .output_count = 1, .attribute_count = 1, .inputs = (const char*[]){"doubled", "x"},
       .outputs = (const char*[]){"y"},
       .attributes = &(oprack_named_value){"alpha", oprack_value_text("$gain")}}};
  for (int i = 0; i < 2; ++i) OK(oprack_graph_add_step(graph, &steps[i]));
  OK(oprack_graph_add_output(graph, "y"));
  oprack_compiled_graph* compiled;
  OK(oprack_graph_compile(graph, cpu, &compiled));
  SAME(oprack_compiled_graph_names(compiled)->parameters[0], "gain");

  oprack_tensor *x = parse(cpu, "1,2"), *y = NULL;
  const oprack_graph_call call = {
      .struct_size = sizeof call, .input_count = 1, .output_count = 1, .parameter_count = 1,
      .inputs = (const oprack_tensor*[]){x}, .outputs = &y,
      .parameters = &(oprack_named_value){"gain", oprack_value_real(5)}};
  OK(oprack_compiled_graph_run(compiled, &call));
  EXPECT(held(y, 11, 22));

  const oprack_graph_report* report;
  OK(oprack_compiled_graph_explain(compiled, &report));
  EXPECT(report->step_count == 2 && report->launch_count == 1 && report->unfused_launch_count == 2);
  EXPECT(report->steps[0]->position == OPRACK_STEP_START);
  SAME(report->steps[0]->step->op, "frozen.twice");
  oprack_graph_report_release(report);
  oprack_tensor_release(x);
  oprack_compiled_graph_release(compiled);
  oprack_graph_release(graph);
}

static void use_device(void) {
  oprack_device* mock;
  OK(oprack_runtime_device(runtime, "mock:1", &mock));
  const oprack_device_info* info = oprack_device_describe(mock);
  EXPECT(info->index == 1 && info->processor_count == 8 && info->flags == OPRACK_DEVICE_EMULATED);

  oprack_stream* stream;
  oprack_event *start, *end;
  OK(oprack_stream_create(mock, &stream));
  OK(oprack_event_create(mock, &start));
  OK(oprack_event_create(mock, &end));
  oprack_tensor *x = parse(mock, "0,0"), *values = parse(cpu, "3,4"), *lent, *sum = NULL;
  OK(oprack_event_record(start, stream));
  OK(oprack_tensor_copy_async(x, values, stream));
  OK(oprack_event_record(end, stream));
  double copies;
  OK(oprack_event_elapsed(start, end, &copies));
  EXPECT(copies == 1);

  struct DLManagedTensorVersioned* managed;
  OK(oprack_tensor_to_dlpack(values, &managed));
  OK(oprack_tensor_from_dlpack(runtime, managed, &lent));
  EXPECT(oprack_tensor_data(lent) == oprack_tensor_data(values) && held(lent, 3, 4));

  const oprack_invoke_options options = {.struct_size = sizeof options, .stream = stream};
  OK(oprack_invoke(runtime, "elementwise.add", (const oprack_tensor*[]){x, x}, 2, &sum, 1, NULL, 0,
                   &options));
  OK(oprack_stream_synchronize(stream));
  EXPECT(held(sum, 6, 8));
  oprack_tensor_release(values);
  oprack_tensor_release(x);
  oprack_event_release(end);
  oprack_event_release(start);
  oprack_stream_release(stream);

  const oprack_allocator allocator = {sizeof allocator, &blocks, take_block, return_block};
  void* memory;
  OK(oprack_device_set_allocator(mock, &allocator));
  OK(oprack_device_allocate(mock, 1000, &memory));
  EXPECT(blocks == 1);
  OK(oprack_device_free(mock, memory));
  OK(oprack_device_trim(mock));
  EXPECT(blocks == 0);
}

int main(int count, char** arguments) {
  EXPECT(count == 2);
  const oprack_executor executor = {sizeof executor, 2, &jobs, run_job};
  const oprack_options options = {
      .struct_size = sizeof options, .flags = OPRACK_IGNORE_ENVIRONMENT,
      .pack_paths = (const char*[]){arguments[1]}, .pack_path_count = 1, .log = "info",
      .launch_blocking = OPRACK_OFF, .settings = (const char*[]){"frozen.offset=100"},
      .setting_count = 1, .log_sink = note_line, .log_user = &greetings, .executor = &executor};
  OK(oprack_runtime_create(&options, &runtime));
  SAME(oprack_runtime_setting(runtime, "launch_blocking"), "0");
  OK(oprack_runtime_device(runtime, "cpu", &cpu));
  read_catalog();
  call_once();
  plan_and_execute();
  run_graph();
  use_device();
  oprack_runtime_release(runtime);
  return 0;
}
