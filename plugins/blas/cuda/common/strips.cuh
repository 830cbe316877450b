// Assigns each thread of a block its matrix, team and lane, as strips.hpp describes.
#pragma once

#include "cuda/common/staging.cuh"
#include "cuda/common/strips.hpp"

namespace oprack::blas::cuda {

// A lane has rows `lane` and `lane + 32`.
inline constexpr int lane_rows = leaf_order / warp_size;

// Threads past the last matrix are inactive: they may read that matrix, but write nothing.
struct Seat {
  int lane, team, matrix;
  bool is_active;

  OPRACK_DEVICE Seat(const Strips& strips, int present) {
    const int group = threadIdx.x >> (__ffs(strips.lanes) - 1);
    lane = threadIdx.x & (strips.lanes - 1);
    team = group & (strips.teams - 1);
    matrix = group >> (__ffs(strips.teams) - 1);
    is_active = matrix < present;
    matrix = min(matrix, present - 1);
  }
  OPRACK_DEVICE int row(int i) const { return lane + i * warp_size; }
};

}  // namespace oprack::blas::cuda
