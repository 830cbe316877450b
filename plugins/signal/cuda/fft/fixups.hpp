// The small kernels that run around cuFFT. Each step works on the last `rank` axes of a layout.
#pragma once

#include "common/steps.hpp"

namespace oprack::signal::cuda {

// Reads `from`, and writes a flag byte for each transform to `to`, in row-major order. The flag is
// set if the transform holds a value that is not tiny; see `least_ordinary`.
std::unique_ptr<Step> plan_probe(const sdk::Layout& layout, int rank);

// Reads such flags from `from`, and scales the transforms in `to` whose flag is not set.
std::unique_ptr<Step> plan_tiny_scaling(const sdk::Layout& layout, int rank, double scale);

// Projects the packed half spectra in `to` on those that a real signal of `length` can have. It
// also multiplies the DC and Nyquist bins of the last axis by `weight`.
std::unique_ptr<Step> plan_symmetry(const sdk::Layout& spectra, int rank, int64_t length,
                                    double weight);

}  // namespace oprack::signal::cuda
