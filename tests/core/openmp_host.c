/* A host that links an OpenMP runtime, which binds its main thread if OMP_PROC_BIND is set.
 * It prints how many processors that thread has, and how many the runtime finds. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>

#include "oprack/device.h"

int omp_get_max_threads(void);

int main(void) {
  oprack_runtime* runtime;
  oprack_device* cpu;
  cpu_set_t mask;
  if (omp_get_max_threads() < 1 || sched_getaffinity(0, sizeof mask, &mask) != 0) return 1;
  if (oprack_runtime_create(NULL, &runtime) || oprack_runtime_device(runtime, "cpu", &cpu))
    return 1;
  printf("%d %d", CPU_COUNT(&mask), oprack_device_describe(cpu)->processor_count);
  oprack_runtime_release(runtime);
  return 0;
}
