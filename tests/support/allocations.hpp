// Counts operator new. A program that wants it lists allocations.cpp among its sources.
#pragma once

#include <cstdint>

namespace oprack::test {

// It counts the core's and the packs' too, as they share the operator with the program.
int64_t allocation_count();

}  // namespace oprack::test
