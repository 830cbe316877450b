// Notices a change to this thread's floating-point mode, by its effects.
#pragma once

#include <cfenv>
#include <limits>

#include "check/jobs.hpp"

namespace oprack::runner {

// Empty if the mode is the one in which a process starts.
inline std::string float_mode_change() {
  if (fegetexcept() > 0) return "floating-point exceptions now trap";
  const volatile float one = 1;
  const volatile float smallest = std::numeric_limits<float>::denorm_min();
  if (smallest * one == 0) return "subnormal numbers are now flushed to zero, as -Ofast causes";
  // fegetround() reads only one of x86's two control registers (x87 and SSE), so rounding is
  // tested.
  constexpr float step = std::numeric_limits<float>::epsilon();
  if (std::fegetround() != FE_TONEAREST || one + step / 4 != one || one - step / 8 != one) {
    return "rounding is no longer to nearest";
  }
  if (one + std::numeric_limits<long double>::epsilon() == one) return "long double lost digits";
  return {};
}

// Reports a change, and restores the mode so that later tests are not affected.
inline void check_float_mode(Reporter& reporter) {
  const std::string change = float_mode_change();
  if (change.empty()) return;
  std::fesetenv(FE_DFL_ENV);
  reporter.finding("floating-point mode", change);
}

}  // namespace oprack::runner
