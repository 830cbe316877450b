// Writes the CUDA C++ of a program's kernel. It needs no GPU.
#pragma once

#include <string>

#include "pointwise/schedule.hpp"

namespace oprack::cuda {

// Its parameters are the schedule's arguments, then its geometry.
inline constexpr const char* kernel_name = "oprack_pointwise";

extern const std::string_view loops_text;

std::string kernel_source(const Program& program, const Schedule& schedule);

}  // namespace oprack::cuda
