// Chooses the standard real functions: the SDK's own on SIMD registers, and the platform's on
// scalars.
#pragma once

#include "oprack/sdk/vec.hpp"

#if OPRACK_SIMD
#include "oprack/sdk/math/exp_log.hpp"
#include "oprack/sdk/math/trig.hpp"
#else
#include "oprack/sdk/math/library.hpp"
#endif
