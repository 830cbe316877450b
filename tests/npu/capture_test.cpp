// Tests calls on a stream that the host is capturing into a graph. Each call must either be
// captured or be refused with the capture intact.
#include "npu/emulator.hpp"
#include "support/arrays.hpp"

namespace oprack::test {
namespace {

// A host's stream, and the graphs that it has captured in CANN's strictest mode.
class Capturer {
 public:
  Capturer() {
    cann.must("aclrtSetDevice", 0);
    native_ = cann.create("aclrtCreateStream");
    stream = Stream(device(), native_);
  }
  Capturer(const Capturer&) = delete;
  Capturer& operator=(const Capturer&) = delete;
  ~Capturer() {
    cann.call("aclrtSynchronizeDevice");
    for (void* graph : graphs_) cann.call("aclmdlRIDestroy", graph);
    stream = {};
    cann.call("aclrtSynchronizeStream", native_);
    cann.call("aclrtDestroyStream", native_);
  }

  void capture(const std::function<void()>& calls) {
    constexpr int32_t global_mode = 0;
    cann.must("aclmdlRICaptureBegin", native_, global_mode);
    CHECK(oprack_stream_is_capturing(stream.handle()));
    CHECK_NOTHROW(calls());
    void* graph = nullptr;
    cann.must("aclmdlRICaptureEnd", native_, &graph);
    graphs_.push_back(graph);
    CHECK(!oprack_stream_is_capturing(stream.handle()));
  }

  // Replays the latest graph, and waits for it.
  void replay() const {
    cann.must("aclmdlRIExecuteAsync", graphs_.back(), native_);
    cann.must("aclrtSynchronizeStream", native_);
  }

  const Emulator cann = Emulator::shared();
  Stream stream;

 private:
  void* native_;
  std::vector<void*> graphs_;
};

TEST_CASE("a captured complex product replays with new values, and shares no memory with asdBlas") {
  Capturer host;
  const Placed a(Array(OPRACK_C64, {1, 1}, {Number(1, 2)}));
  const Placed out(OPRACK_C64, {1, 1});
  const auto square = [&] {
    runtime().call("blas.gemm", {a, a}, {}, {.out = {out}, .stream = &host.stream});
  };
  square();
  host.stream.synchronize();
  const int64_t before = host.cann.calls("asdBlasCgemm");
  host.capture(square);
  CHECK(host.cann.calls("asdBlasCgemm") == before);
  a.tensor().copy_from(Placed(Array(OPRACK_C64, {1, 1}, {Number(0, 3)})));
  device().synchronize();
  host.replay();
  check_close(out.read(), {-9});
}

TEST_CASE("the first transform of a length uploads its table during a capture") {
  Capturer host;
  const Placed x(Array(OPRACK_C64, {4}, {0, 1, 0, 0}));
  const Placed out(OPRACK_C64, {4});
  device().synchronize();
  host.capture(
      [&] { runtime().call("signal.fft", {x}, {}, {.out = {out}, .stream = &host.stream}); });
  host.replay();
  check_close(out.read(), {1, Number(0, -1), -1, Number(0, 1)}, 1e-6, 1e-6);
}

TEST_CASE("a recorded formula is planned during a capture, and replays with new values") {
  Capturer host;
  const Placed x(Array(OPRACK_F16, {2}, {4, 16}));
  const Placed out(OPRACK_F16, {2});
  device().synchronize();
  host.capture(
      [&] { runtime().call("math.rsqrt", {x}, {}, {.out = {out}, .stream = &host.stream}); });
  host.replay();
  check_close(out.read(), {0.5, 0.25});
  x.tensor().copy_from(Placed(Array(OPRACK_F16, {2}, {0.25, 64})));
  device().synchronize();
  host.replay();
  check_close(out.read(), {2, 0.125});
}

TEST_CASE("a call that cannot be captured is refused, and the capture goes on") {
  Capturer host;
  const Placed a(Array(OPRACK_F32, {1, 1}, {4}));
  const Placed out(OPRACK_F32, {1, 1});
  const Plan sharing(Operation(runtime(), "elementwise.add", {a.tensor(), a.tensor()}), device(),
                     {.workspace_limit = 0});
  const auto add_with_shared_memory = [&] {
    const void* x = a.tensor().data();
    sharing.execute({x, x}, {out.tensor().data()}, {.stream = &host.stream});
  };
  const auto invert_and_wait = [&] {
    runtime().call("blas.inverse", {a}, {}, {.out = {out}, .stream = &host.stream});
  };
  add_with_shared_memory();
  device().synchronize();
  host.capture([&] {
    check_fails(add_with_shared_memory, OPRACK_INVALID_ARGUMENT, {"capture", "workspace limit"});
    check_fails(invert_and_wait, OPRACK_INVALID_ARGUMENT, {"capture"});
    runtime().call("elementwise.mul", {a, a}, {}, {.out = {out}, .stream = &host.stream});
  });
  host.replay();
  check_close(out.read(), {16});
}

}  // namespace
}  // namespace oprack::test
