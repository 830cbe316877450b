// FFTW, opened at run time.
#pragma once

#include <cstdint>

namespace oprack::signal::cpu {

// An unscaled complex transform of `count` packed lines, out of place.
// FFTW aborts if it cannot allocate. So it is given only short lines whose prime factors are
// small: their plans need little memory, and none while they run.
class FftwPlan {
 public:
  static constexpr int64_t largest_factor = 13;
  static constexpr uintptr_t alignment = 16;  // of both arrays

  // Throws the reason if the library is absent or too old.
  FftwPlan(bool is_double, int64_t length, int64_t count, bool inverse);
  FftwPlan(const FftwPlan&) = delete;
  FftwPlan& operator=(const FftwPlan&) = delete;
  ~FftwPlan();

  void run(const void* from, void* to) const { execute_(plan_, from, to); }

 private:
  void* plan_ = nullptr;
  void (*execute_)(void* plan, const void* from, void* to);
  void (*destroy_)(void* plan);
};

}  // namespace oprack::signal::cpu
