/* Plans out[a,b,c] = alpha * x[c,b,a] + y[a,b,c] once, and executes it twice, from C.
 * Usage: c_host [DEVICE] */
#include <oprack/oprack.h>
#include <stdio.h>
#include <stdlib.h>

enum { A = 24, B = 5, C = 40, COUNT = A * B * C };

static void check(oprack_status status) {
  if (status == OPRACK_OK) return;
  fprintf(stderr, "%s\n", oprack_last_error());
  exit(1);
}

static oprack_plan* make_plan(oprack_runtime* runtime, oprack_device* device) {
  oprack_descriptor *cba, *abc;
  check(oprack_descriptor_create(OPRACK_F32, 3, (int64_t[]){C, B, A}, NULL, 0, &cba));
  check(oprack_descriptor_create(OPRACK_F32, 3, (int64_t[]){A, B, C}, NULL, 0, &abc));

  oprack_operation* operation;
  const oprack_descriptor* inputs[] = {cba, abc};
  const oprack_descriptor* outputs[] = {abc};
  check(oprack_operation_create(runtime, "elementwise.binary", inputs, 2, outputs, 1, &operation));
  check(oprack_operation_set_modes(operation, "a", (int32_t[]){'c', 'b', 'a'}, 3));
  check(oprack_operation_set_modes(operation, "c", (int32_t[]){'a', 'b', 'c'}, 3));
  check(oprack_operation_set_modes(operation, "out", (int32_t[]){'a', 'b', 'c'}, 3));
  check(oprack_operation_set_attribute(operation, "compute", oprack_value_dtype(OPRACK_F32)));

  oprack_preference* preference;
  oprack_plan* plan;
  check(oprack_preference_create(OPRACK_SEARCH_DEFAULT, &preference));
  check(oprack_plan_create(operation, device, preference, /*workspace_limit=*/0, &plan));

  oprack_preference_release(preference);
  oprack_operation_release(operation);
  oprack_descriptor_release(abc);
  oprack_descriptor_release(cba);
  return plan;
}

static float x[C][B][A], y[A][B][C], out[A][B][C];

static int count_wrong(float alpha) {
  int wrong = 0;
  for (int i = 0; i < COUNT; ++i) {
    const int a = i / (B * C), b = i / C % B, c = i % C;
    wrong += out[a][b][c] != alpha * x[c][b][a] + y[a][b][c];
  }
  return wrong;
}

int main(int count, char** arguments) {
  for (int i = 0; i < COUNT; ++i) {
    const int a = i / (B * C), b = i / C % B, c = i % C;
    x[c][b][a] = (float)i;
    y[a][b][c] = 0.5F * (float)(i % 7);
  }

  oprack_runtime* runtime;
  oprack_device* device;
  oprack_stream* stream;
  check(oprack_runtime_create(NULL, &runtime));
  check(oprack_runtime_device(runtime, count > 1 ? arguments[1] : "cpu", &device));
  check(oprack_stream_create(device, &stream));
  oprack_plan* plan = make_plan(runtime, device);

  void* memory[3];
  for (int i = 0; i < 3; ++i) check(oprack_device_allocate(device, sizeof x, &memory[i]));
  check(oprack_copy(device, memory[0], NULL, x, sizeof x));
  check(oprack_copy(device, memory[1], NULL, y, sizeof y));

  /* Null scalars are the defaults: alpha = gamma = 1. The plain copy waits for the stream. */
  const void* inputs[] = {memory[0], memory[1]};
  check(oprack_plan_execute(plan, inputs, &memory[2], NULL, NULL, stream));
  check(oprack_copy(NULL, out, device, memory[2], sizeof out));
  int wrong = count_wrong(1);

  /* New scalars need no new plan. */
  const oprack_scalar scalars[] = {{.real = -2}, {.real = 1}};
  check(oprack_plan_execute(plan, inputs, &memory[2], scalars, NULL, stream));
  check(oprack_copy(NULL, out, device, memory[2], sizeof out));
  wrong += count_wrong(-2);

  printf("%s on %s: %d of %d values are wrong\n", oprack_plan_kernel(plan),
         oprack_device_name(device), wrong, 2 * COUNT);
  for (int i = 0; i < 3; ++i) check(oprack_device_free(device, memory[i]));
  oprack_plan_release(plan);
  oprack_stream_release(stream);
  oprack_runtime_release(runtime);
  return wrong != 0;
}
