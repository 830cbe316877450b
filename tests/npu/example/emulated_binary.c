/* A kernel binary for the emulator, in place of one that CANN's compiler would build. */
#include "oprack/npu_emulator.h"

static void run_twice(const oprack_emulator_block* block, void* const* arguments) {
  const int64_t count = *(const int64_t*)arguments[2];
  const float* x = block->memory(*(void* const*)arguments[0], count * sizeof(float));
  float* out = block->memory(*(void* const*)arguments[1], count * sizeof(float));
  if (!x || !out) return;
  for (int64_t i = block->index; i < count; i += block->count) out[i] = 2 * x[i];
}

static const size_t twice_sizes[] = {sizeof(void*), sizeof(void*), sizeof(int64_t)};
const oprack_emulator_kernel twice = {3, twice_sizes, run_twice};
