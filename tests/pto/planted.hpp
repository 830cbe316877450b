// The faults that can be planted in the test's kernels.
#pragma once

#include "oprack/sdk/pto/launch.hpp"

namespace oprack::test {

enum class Fault : int32_t {
  none,
  past_unified_buffer,
  overfull_tile,
  past_allocation,
  past_l0a,
  misaligned_vector,
  misaligned_l0,
  no_wait_for_load,
  no_barrier,
  no_wait_for_result,
  no_wait_for_reuse,
  no_flag_for_scalar_store,
  no_wait_for_scalar_read,
  no_wait_for_own_store,
  no_wait_for_product,
  cores_collide,
  flag_set_twice,
  flag_set_before_wait_runs,
  flag_never_set,
  flag_left_set,
  reserved_flag
};

constexpr int32_t planted_side = 16;
constexpr int32_t planted_lanes = planted_side * planted_side;  // for each block

struct Planted {
  sdk::pto::Global in;
  sdk::pto::Global out;
  Fault fault;
};

}  // namespace oprack::test
