// DLPack's device types for the accelerators that other libraries' arrays may be on.
#pragma once

#include "oprack/cpp/dlpack_structs.hpp"

namespace oprack::dlpack {

constexpr int32_t cuda = 2;
constexpr int32_t cuda_managed = 13;
constexpr int32_t ascend = 21;

}  // namespace oprack::dlpack
