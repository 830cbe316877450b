/* The NPU emulator's additions to CANN's API: controls for tests, and a format for kernel binaries.
 */
#ifndef OPRACK_NPU_EMULATOR_H
#define OPRACK_NPU_EMULATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the nth call of `name` from now fail, counting from 1. "*" stands for every call that
 * acquires or queues something, and "task" for queued work as it runs. One fault is pending at a
 * time. Returns the number of calls that the previous fault was still away, or 0 if it fired. */
int64_t oprack_emulator_inject(const char* name, int64_t nth);
/* The same, but every later call of `name` fails too, until another fault is injected. */
int64_t oprack_emulator_inject_lasting(const char* name, int64_t nth);

/* Whether this thread is inside one of the emulator's calls. A test that makes host allocations
 * fail uses this to spare the emulator's own allocations. */
int oprack_emulator_is_serving(void);

/* How often the process has called an entry point, such as "aclrtMalloc". The name "operators"
 * counts the launches of all aclnn operators, and "unpadded" those that lacked CANN's padding
 * between an operand and the workspace. */
int64_t oprack_emulator_calls(const char* name);

/* Lists the live objects, such as "event x1, stream x2", or "". Valid until the next call. */
const char* oprack_emulator_leaks(void);

/* The emulator cannot run AI Core code. Its kernel binary is a shared library for the host
 * that exports one oprack_emulator_kernel under each kernel's name. */

typedef struct oprack_emulator_block {
  uint32_t index;
  uint32_t count;
  /* The host's view of a range of device memory. Null, and a fault on the stream, unless the
   * range lies inside one live allocation. */
  void* (*memory)(const void* device_address, size_t size);
  /* Gives the stream an AI Core exception with this text, once the block returns. */
  void (*fault)(const char* text);
} oprack_emulator_block;

typedef struct oprack_emulator_kernel {
  uint32_t argument_count;
  const size_t* argument_sizes;
  /* Called once for each block, with a pointer to a copy of each argument. */
  void (*run)(const oprack_emulator_block* block, void* const* arguments);
} oprack_emulator_kernel;

#ifdef __cplusplus
}
#endif

#endif
