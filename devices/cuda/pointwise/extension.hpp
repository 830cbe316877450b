// The extension "pointwise/1" of one GPU.
#pragma once

#include "oprack/abi/pointwise.h"
#include "pointwise/kernel_cache.hpp"

namespace oprack::cuda {

// `kernels` must outlive the table and its plans.
oprack_pointwise pointwise_extension(KernelCache& kernels);

}  // namespace oprack::cuda
