// Includes everything that a pack needs for kernels on an Ascend NPU. docs/npu.md has an example.
#pragma once

#include "oprack/sdk/ascend/binary.hpp"
#include "oprack/sdk/ascend/comparisons.hpp"
#include "oprack/sdk/ascend/fold.hpp"
#include "oprack/sdk/ascend/kernel.hpp"
#include "oprack/sdk/ascend/power.hpp"
