// Counts operator new, and can make it fail. A program that wants it lists allocations.cpp among
// its sources. It covers the core and the packs too, as they share the operator with the program.
#pragma once

#include <cstdint>

namespace oprack::test {

int64_t allocation_count();

// What has been allocated and not yet freed.
struct HeapUse {
  int64_t blocks;
  int64_t bytes;
};
HeapUse heap_use();

// An allocation fails whenever `refuses` returns true. Null ends that.
void refuse_allocations(bool (*refuses)());

}  // namespace oprack::test
