// The real functions that C also has: ours on SIMD registers, the platform's on one scalar.
#pragma once

#include "oprack/sdk/vec.hpp"

#if OPRACK_SIMD
#include "oprack/sdk/math/exp_log.hpp"
#include "oprack/sdk/math/trig.hpp"
#else
#include "oprack/sdk/math/library.hpp"
#endif
