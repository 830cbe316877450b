// Tests the driver through the public API: threads, events, and recovery from faults.
#include <thread>

#include "npu/emulator.hpp"
#include "npu/square.hpp"

namespace oprack::test {
namespace {

TEST_CASE("the emulated device says that it is one") {
  CHECK(std::string(device().name()) == "npu:0");
  CHECK(device().is_emulated());
  CHECK(device().info().processor_count == 20);
  CHECK(error_of([] { runtime().device("npu:1"); }).status() == OPRACK_NOT_FOUND);
}

TEST_CASE("threads that have no context can call at once") {
  std::vector<Number> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Number& result : results) {
    threads.emplace_back([&result] {
      const Stream stream(device());
      for (int i = 0; i < 20; ++i) result = square_on(runtime(), &stream);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(results == std::vector<Number>(4, square));
}

TEST_CASE("an event orders two streams") {
  const Placed x(Array(OPRACK_F32, {3}, {1, 2, 3}));
  const Stream first(device());
  const Stream second(device());
  const Event start(device());
  const Event done(device());
  start.record(first);
  const Tensor sum = runtime().call("elementwise.add", {x, x}, {}, {.stream = &first});
  done.record(first);
  second.wait(done);
  const Tensor product = runtime().call("elementwise.mul", {sum, x}, {}, {.stream = &second});
  second.synchronize();
  CHECK(done.seconds_since(start) >= 0);
  check_close(read(product), {2, 8, 18});
}

TEST_CASE("errors carry CANN's code and text") {
  const Emulator cann = Emulator::shared();
  cann.inject("asdBlasCgemm", 1);
  check_fails([] { square_on(runtime()); }, OPRACK_DEVICE_ERROR,
              {"blas.gemm", "asdBlasCgemm", "500000", "injected fault"});
  const Placed x(Array(OPRACK_F32, {3}));
  runtime().call("elementwise.add", {x, x});
  cann.inject("task", 1);
  check_fails([] { device().synchronize(); }, OPRACK_DEVICE_ERROR, {"507015", "aclnnAdd"});
  check_fails([] { Tensor(device(), OPRACK_U8, {int64_t{1} << 40}); }, OPRACK_OUT_OF_MEMORY, {});
  CHECK(square_on(runtime()) == square);
}

TEST_CASE("a fault in queued work is reported, even if an event has shown that work to be done") {
  const Emulator cann = Emulator::shared();
  const Placed x(Array(OPRACK_F32, {3}));
  Stream stream(device());
  device().synchronize();
  cann.inject("task", 1);
  runtime().call("elementwise.add", {x, x}, {}, {.stream = &stream});
  // Each of these asks whether the block of that result is idle.
  for (int i = 0; i < 4; ++i) Tensor(device(), OPRACK_F32, {3});
  SUBCASE("while its stream lives") {}
  SUBCASE("after its stream is gone") {
    stream = {};
    for (int i = 0; i < 4; ++i) Stream{device()};
  }
  SUBCASE("after a wait for memory") {
    error_of([] { Tensor(device(), OPRACK_U8, {int64_t{1} << 40}); });
  }
  check_fails([] { device().synchronize(); }, OPRACK_DEVICE_ERROR, {"507015"});
  CHECK_NOTHROW(device().synchronize());
}

}  // namespace
}  // namespace oprack::test
