// The functions of vec<T> as loops over arrays, built for one instruction set.
#pragma once

#include <cstddef>

#include "oprack/sdk/element.hpp"

namespace oprack::test {

using namespace oprack::sdk;

#define OPRACK_STORED_TYPES \
  boolean, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, c32, c64, c128

// Applies the function `name` to `count` pairs. A unary function ignores `y`.
// Returns false if the type has no such function.
template <class Stored>
bool apply(const char* name, const Stored* x, const Stored* y, Stored* out, std::size_t count);

// The same, for a function that returns a mask.
template <class Stored>
bool apply_test(const char* name, const Stored* x, const Stored* y, boolean* out,
                std::size_t count);

// Calls `convert` for two types, which are given by their indices in OPRACK_STORED_TYPES.
void convert_by_index(int from_type, int to_type, const void* from, void* to, std::size_t count);

}  // namespace oprack::test
