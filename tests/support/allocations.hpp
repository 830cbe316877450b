// Counts calls of operator new, and can make them fail. To use it, add allocations.cpp to a test's
// sources. The core and the packs share the program's operator new, so they are counted too.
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

// An allocation fails whenever `refuses` returns true. Pass null to stop refusing.
void refuse_allocations(bool (*refuses)());

}  // namespace oprack::test
