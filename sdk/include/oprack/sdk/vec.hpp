// vec<T>: the values that formulas compute on. A SIMD register on a CPU, one scalar on a GPU.
#pragma once

#include "oprack/sdk/vec/complex.hpp"
#include "oprack/sdk/vec/mask.hpp"
#include "oprack/sdk/vec/memory.hpp"
#include "oprack/sdk/vec/real.hpp"
