// The checker passes a sound kernel, and catches each fault that is planted in it.
#include "npu/emulator.hpp"
#include "oprack/sdk/pto/binary.hpp"
#include "pto/planted.hpp"

extern const oprack::sdk::pto::Binary planted_binary;

namespace oprack::test {
namespace {

constexpr uint32_t blocks = 2;

struct Outcome {
  std::string error;
  std::vector<float> values;
};

// Every input is 2.
Outcome run(const char* kernel, Fault fault) {
  constexpr int to_device = 1;
  constexpr int to_host = 2;
  const Emulator cann = Emulator::shared();
  Outcome outcome{"", std::vector<float>(blocks * planted_lanes, 2)};
  const size_t bytes = sizeof(float) * outcome.values.size();
  cann.must("aclrtSetDevice", 0);
  void* in = cann.create("aclrtMalloc", bytes, 0);
  void* out = cann.create("aclrtMalloc", bytes, 0);
  void* stream = cann.create("aclrtCreateStream");
  cann.must("aclrtMemcpy", in, bytes, outcome.values.data(), bytes, to_device);

  const auto code = planted_binary.code(true);
  void* binary = nullptr;
  void* function = nullptr;
  cann.must("aclrtBinaryLoadFromData", code.data(), code.size(), nullptr, &binary);
  cann.must("aclrtBinaryGetFunction", binary, kernel, &function);
  Planted arguments{reinterpret_cast<uintptr_t>(in), reinterpret_cast<uintptr_t>(out), fault};
  cann.must("aclrtLaunchKernelWithHostArgs", function, blocks, stream, nullptr, &arguments,
            sizeof arguments, nullptr, size_t{0});
  if (cann.call("aclrtSynchronizeStream", stream) != 0) outcome.error = cann.error_text();

  cann.must("aclrtMemcpy", outcome.values.data(), bytes, out, bytes, to_host);
  cann.must("aclrtBinaryUnLoad", binary);
  cann.must("aclrtDestroyStream", stream);
  cann.must("aclrtFree", in);
  cann.must("aclrtFree", out);
  return outcome;
}

void check_caught(Fault fault, const std::string& phrase, const char* kernel = "planted_triple") {
  const std::string error = run(kernel, fault).error;
  CHECK_MESSAGE(error.find(phrase) != std::string::npos, "\"", error, "\" lacks: ", phrase);
}

TEST_CASE("sound kernels pass the checker") {
  for (const auto& [kernel, value] : {std::pair{"planted_triple", 6.0F}, {"planted_gram", 64.0F}}) {
    const Outcome outcome = run(kernel, Fault::none);
    CHECK(outcome.error == "");
    CHECK(outcome.values == std::vector<float>(blocks * planted_lanes, value));
  }
}

TEST_CASE("the checker catches a lack of capacity") {
  check_caught(Fault::past_unified_buffer, "capacity: 1024 bytes at UB byte 188384");
  check_caught(Fault::overfull_tile, "capacity: a tile is empty or overfull");
  check_caught(Fault::past_l0a, "capacity: 1024 bytes at L0A byte 65024", "planted_gram");
  check_caught(Fault::past_allocation, "not inside live device memory");
}

TEST_CASE("the checker catches misalignment") {
  check_caught(Fault::misaligned_vector, "alignment: UB byte 1028 is no multiple of 32");
  check_caught(Fault::misaligned_l0, "alignment: L0A byte 32 is no multiple of 512",
               "planted_gram");
}

TEST_CASE("the checker catches missing synchronisation") {
  check_caught(Fault::no_wait_for_load, "V reads UB byte 0 before MTE2's write");
  check_caught(Fault::no_barrier, "V writes UB byte 1024 before V's write");
  check_caught(Fault::no_wait_for_reuse, "MTE2 writes UB byte 0 before V's read");
  check_caught(Fault::no_wait_for_result, "MTE3 reads UB byte 1024 before V's write");
  check_caught(Fault::no_wait_for_scalar_read, "S reads UB byte 0 before MTE2's write");
  check_caught(Fault::no_flag_for_scalar_store, "MTE3 reads UB byte 0 before S's write");
  check_caught(Fault::no_wait_for_product, "FIX reads L0C byte 0 before M's write", "planted_gram");
  check_caught(Fault::no_wait_for_own_store,
               "global memory is used before a store to it has ended");
  check_caught(Fault::cores_collide, "two cores use the same global memory");
}

TEST_CASE("the checker catches misused flags") {
  check_caught(Fault::flag_set_twice, "flag 5 from V to MTE2 may be set again before its wait");
  check_caught(Fault::flag_set_before_wait_runs, "flag 0 from MTE2 to V may be set again");
  check_caught(Fault::flag_never_set, "is awaited but never set");
  check_caught(Fault::flag_left_set, "is left set");
  check_caught(Fault::reserved_flag, "from 0 to 5");
}

}  // namespace
}  // namespace oprack::test
