// Two sound kernels, into which the test plants one fault at a time.
#include "oprack/sdk/pto/device/cube.hpp"
#include "oprack/sdk/pto/device/vector.hpp"
#include "planted.hpp"

namespace oprack::test {
namespace {

using namespace sdk::pto;

constexpr int32_t bytes = 4 * planted_lanes;

OPRACK_CORE void misuse_flags(Fault fault) {
  if (fault == Fault::flag_set_twice || fault == Fault::flag_left_set) signal<PIPE_V, PIPE_MTE2>(5);
  if (fault == Fault::flag_set_twice) signal<PIPE_V, PIPE_MTE2>(5);
  if (fault == Fault::flag_never_set) await<PIPE_V, PIPE_MTE2>(5);
  if (fault == Fault::reserved_flag) hand_over<PIPE_V, PIPE_MTE2>(6);
  if (fault == Fault::flag_set_before_wait_runs) hand_over<PIPE_MTE2, PIPE_V>();
}

// Computes 3 x, using every kind of dependency between a vector core's pipes.
OPRACK_CORE void triple(const Planted& given, int32_t block) {
  const auto has = [&](Fault fault) { return given.fault == fault; };
  const Local x = 0;
  const Local sum = has(Fault::past_unified_buffer) ? unified_buffer_bytes - block_bytes
                    : has(Fault::misaligned_vector) ? bytes + 4
                                                    : bytes;
  const Runs in{given.in + block * bytes + (has(Fault::past_allocation) ? 4096 : 0), 1, 0, bytes};
  const Runs out{given.out + (has(Fault::cores_collide) ? 4 : bytes) * block, 1, 0, bytes};

  load<bytes>(x, in);
  if (!has(Fault::no_wait_for_load)) hand_over<PIPE_MTE2, PIPE_V>();
  misuse_flags(given.fault);
  fill(sum, 0.0F, has(Fault::overfull_tile) ? vector_lanes + 8 : planted_lanes);
  add_multiple(sum, x, 1, planted_lanes);
  if (!has(Fault::no_barrier)) barrier<PIPE_V>();
  add_multiple(sum, x, 2, planted_lanes);
  if (!has(Fault::no_wait_for_reuse)) hand_over<PIPE_V, PIPE_MTE2>();
  load<bytes>(x, in);
  if (!has(Fault::no_wait_for_result)) hand_over<PIPE_V, PIPE_MTE3>();
  store<bytes>(out, sum);

  if (!has(Fault::no_wait_for_own_store)) hand_over<PIPE_MTE3, PIPE_MTE2>();
  barrier<PIPE_MTE2>();
  load<bytes>(x, out);
  if (!has(Fault::no_wait_for_scalar_read)) hand_over<PIPE_MTE2, PIPE_S>();
  poke(x, 0, peek<float>(x, 0));
  if (!has(Fault::no_flag_for_scalar_store)) hand_over<PIPE_S, PIPE_MTE3>();
  store<bytes>(out, x);
}

// Computes x times its transpose.
OPRACK_CORE void gram(const Planted& given, int32_t block) {
  using Core = Cube<planted_side, planted_side>;
  const Local slot = given.fault == Fault::past_l0a        ? 64 * 1024 - 512
                     : given.fault == Fault::misaligned_l0 ? block_bytes
                                                           : 0;
  const Core cube{planted_side, planted_side, planted_side};
  cube.load_left(0, given.in + block * bytes, planted_side);
  cube.load_right(Core::factor_bytes, given.in + block * bytes, planted_side);
  hand_over<PIPE_MTE2, PIPE_MTE1>();
  cube.stage(slot, 0, Core::factor_bytes);
  hand_over<PIPE_MTE1, PIPE_M>();
  cube.multiply(0, slot, false);
  if (given.fault != Fault::no_wait_for_product) hand_over<PIPE_M, PIPE_FIX>();
  cube.store(given.out + block * bytes, planted_side, 0);
}

}  // namespace

OPRACK_PTO_KERNEL(planted_triple, Planted, triple);
OPRACK_PTO_KERNEL(planted_gram, Planted, gram);

}  // namespace oprack::test
