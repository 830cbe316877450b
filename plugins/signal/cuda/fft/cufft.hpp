// A cuFFT plan. The library is opened at run time.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal::cuda {

inline constexpr size_t max_pass_axes = 3;  // cuFFT's limit
// cuFFT has kernels for prime factors up to 127, but it prefers Bluestein's algorithm for some
// multiples of the larger ones, such as 4 * 101. This limit leaves a margin.
inline constexpr int64_t largest_cufft_factor = 61;

// cuFFT's planner uses the legacy default stream, and that would spoil the capture of any stream
// that the legacy stream waits for.
void check_no_blocking_capture();

// Whether cuFFT can address a layout whose last `rank` axes are transformed.
bool can_address(const sdk::Layout& layout, int rank);

// An unscaled transform of the last axes. cuFFT must be able to address both layouts, and they must
// have the dtypes of the arithmetic. A transform to real numbers overwrites its input.
std::unique_ptr<Step> plan_cufft(const sdk::Host& host, const Pass& pass);

}  // namespace oprack::signal::cuda
