// A host's CUDA graphs: what a capture keeps alive, and what may happen while one is in progress.
// Also per-thread streams, and a reset of the device.
#include <thread>

#include "cuda/own_stream.hpp"
#include "graph/support.hpp"
#include "support/device_memory.hpp"

namespace oprack::test {
namespace {

// An executable graph of what `queue` puts on a stream. It has no hold on the stream.
class Captured {
 public:
  Captured(Device on, const std::function<void(const Stream&)>& queue,
           unsigned flags = cudaStreamNonBlocking) {
    const OwnStream own(flags);
    const Stream stream(on, own.native);
    CHECK_CUDA(cudaStreamBeginCapture(own.native, cudaStreamCaptureModeGlobal));
    CHECK_NOTHROW(queue(stream));
    cudaGraph_t graph = nullptr;
    CHECK_CUDA(cudaStreamEndCapture(own.native, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&executable_, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
  }
  Captured(const Captured&) = delete;
  ~Captured() { cudaGraphExecDestroy(executable_); }

  void launch(const OwnStream& stream) const {
    CHECK_CUDA(cudaGraphLaunch(executable_, stream.native));
  }
  void run() const {
    const OwnStream stream;
    launch(stream);
    CHECK_CUDA(cudaStreamSynchronize(stream.native));
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

// CUDA reports the end of a graph asynchronously.
bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 1000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return condition();
}

Tensor filled(Device on, Extents shape, float value) {
  Tensor tensor(on, OPRACK_F32, shape);
  tensor.copy_from(Tensor::wrap(runtime().device(), &value, OPRACK_F32, {}).broadcast(shape));
  return tensor;
}

bool is_all(const Tensor& tensor, float value) {
  const Tensor host = tensor.to(runtime().device());
  return std::count(host.data<float>(), host.data<float>() + host.size(), value) == host.size();
}

// y = 256 x, through intermediates in the workspace.
Graph doublings(const Runtime& owner) {
  Graph graph(owner);
  const char* const names[] = {"x", "a", "b", "c", "d", "e", "f", "g", "y"};
  for (int i = 0; i < 8; ++i) graph.step("elementwise.add", {names[i], names[i]}, {names[i + 1]});
  graph.output("y").options("fusion=0");
  return graph;
}

constexpr int64_t large = 1 << 22;

TEST_SUITE("gpu") {
  TEST_CASE("two captures of one compiled graph run side by side") {
    const CompiledGraph compiled(doublings(runtime()), device());
    const Tensor x[] = {filled(device(), {large}, 1), filled(device(), {large}, 2),
                        filled(device(), {large}, 3)};
    const Tensor y[] = {x[0].to(device()), x[0].to(device()), x[0].to(device())};
    const auto run = [&](int i, const Stream& stream) {
      compiled.run_into({x[i]}, {y[i]}, {.stream = &stream});
    };
    const Captured first(device(), [&](const Stream& stream) { run(0, stream); });
    const Captured second(device(), [&](const Stream& stream) { run(1, stream); });
    const OwnStream streams[2];
    const Stream eager(device());
    for (int round = 0; round < 20; ++round) {
      first.launch(streams[0]);
      second.launch(streams[1]);
      run(2, eager);
      CHECK_CUDA(cudaDeviceSynchronize());
      CHECK((is_all(y[0], 256) && is_all(y[1], 512) && is_all(y[2], 768)));
    }
  }

  TEST_CASE("a capture has one workspace, which is released with the graph") {
    const Runtime owner;
    const Device gpu = owner.device("cuda");
    const Tensor x = filled(gpu, {large}, 1);
    const Tensor sum = filled(gpu, {}, 0);
    const uint64_t before = memory_use(gpu).live;
    for (int round = 0; round < 3; ++round) {
      {
        const Captured captured(gpu, [&](const Stream& stream) {
          const CompiledGraph compiled(doublings(owner), gpu);
          const Plan plan(Operation(owner, "elementwise.reduce", {x}), gpu);
          REQUIRE(plan.workspace_bytes() > 0);
          const Tensor y(gpu, OPRACK_F32, {large});
          for (int i = 0; i < 10; ++i) compiled.run_into({x}, {y}, {.stream = &stream});
          plan.execute({y.data()}, {sum.data()}, {.stream = &stream});
        });
        owner.trim();
        const Tensor newcomer = filled(gpu, {large}, 7);
        CHECK(memory_use(gpu).live - before <= 5 * large * sizeof(float));
        captured.run();
        CHECK(is_all(sum, 256 * large));
        CHECK(is_all(newcomer, 7));
      }
      CHECK(eventually([&] { return memory_use(gpu).live == before; }));
    }
  }

  TEST_CASE("a graph outlives its plan and its runtime") {
    const Tensor x = filled(device(), {100}, 1);
    Lender lender(device());
    {
      std::optional<Captured> captured;
      {
        const Runtime brief;
        const Device gpu = brief.device("cuda");
        lender.serve(gpu);
        captured.emplace(gpu, [&](const Stream& stream) {
          const Tensor own = Tensor::wrap(gpu, x.data(), OPRACK_F32, {100});
          const Tensor twice = brief.call("elementwise.add", {own, own}, {}, {.stream = &stream});
          Plan(Operation(brief, "elementwise.mul", {twice, twice}), gpu)
              .execute({twice.data(), twice.data()}, {x.data()}, {.stream = &stream});
        });
      }
      captured->run();
      captured->run();
      CHECK(is_all(x, 64));
      CHECK(lender.lent_blocks() == 1);
    }
    CHECK(eventually([&] {
      const Runtime sweeps_orphans;
      return lender.lent_blocks() == 0;
    }));
  }

  TEST_CASE("planning, allocating, copying and freeing leave a capture intact") {
    std::optional<Runtime> other;
    Tensor a;
    const auto gemm = [&](const char* kernel) {
      CHECK(is_all(other->call("blas.gemm", {a, a}, {}, {.kernel = kernel}), 200));
    };
    const std::pair<const char*, std::function<void()>> steps[] = {
        {"opening",
         [&] {
           other.emplace(Options{.settings = {"cache_dir=" + scratch_folder()}}).device("cuda");
         }},
        {"copying",
         [&] {
           a = filled(other->device("cuda"), {200, 200}, 1);
         }},
        {"a compiled kernel", [&] { gemm("general"); }},
        {"cuBLASLt", [&] { gemm("cublas"); }},
        {"a graph",
         [&] {
           const CompiledGraph compiled(doublings(*other), a.device());
           const auto y = compiled.prepare({a});
           compiled.run_into({a}, y);
           CHECK(is_all(y[0], 256));
         }},
        {"a patient search",
         [&] {
           Plan(Operation(*other, "blas.gemm", {a, a}), a.device(), {OPRACK_SEARCH_PATIENT});
         }},
        {"a table",
         [&] {
           other->call("signal.hann", {}, {{"n", 99}}, {.out = {filled(a.device(), {99}, 0)}});
         }},
        {"trimming",
         [&] {
           other->trim();
           runtime().trim();
         }},
        {"closing", [&] {
           a = {};
           other.reset();
         }}};
    const Tensor x = filled(device(), {100}, 1);
    for (const unsigned flags : {cudaStreamNonBlocking, cudaStreamDefault}) {
      for (const bool is_other_thread : {true, false}) {
        for (const auto& step : steps) {
          INFO(std::string(step.first), "; flags ", flags, "; other thread ", is_other_thread);
          const OwnStream own(flags);
          const Stream stream(device(), own.native);
          CHECK_CUDA(cudaStreamBeginCapture(own.native, cudaStreamCaptureModeGlobal));
          runtime().call("elementwise.add", {x, x}, {}, {{x}, &stream});
          const auto run = [&] { CHECK_NOTHROW(step.second()); };
          is_other_thread ? std::thread(run).join() : run();
          cudaGraph_t graph = nullptr;
          CHECK(cudaStreamEndCapture(own.native, &graph) == cudaSuccess);
          if (graph) cudaGraphDestroy(graph);
        }
      }
    }
    CHECK(is_all(x, 1));
  }

  TEST_CASE("what a capture cannot hold is refused, and the capture goes on") {
    const Tensor x = filled(device(), {1, 1}, 1);
    const Stream legacy(device(), nullptr);
    const auto refused = [](const std::function<void()>& action, std::string_view phrase) {
      check_fails(action, OPRACK_INVALID_ARGUMENT, {phrase});
    };
    const auto queue = [&](const Stream& stream) {
      runtime().call("elementwise.add", {x, x}, {}, {{x}, &stream});
      const Event event(device());
      event.record(stream);
      refused([&] { stream.synchronize(); }, "being captured");
      refused([&] { legacy.synchronize(); }, "being captured");
      refused([&] { event.synchronize(); }, "recorded into a graph");
      refused([&] { runtime().call("blas.inverse", {x}, {}, {{x}, &stream}); }, "cannot capture");
      refused([&] { runtime().call("elementwise.add", {x, x}, {}, {{x}, &legacy}); }, "legacy");
    };
    Captured(device(), queue, cudaStreamDefault).run();
    CHECK(is_all(x, 2));
  }

  TEST_CASE("a wait that is refused during a capture keeps an earlier data error") {
    const Tensor zero = filled(device(), {1, 1}, 0);
    const Tensor out = zero.to(device());
    const Plan plan(Operation(runtime(), "blas.inverse", {zero}), device());
    const OwnStream own;
    const Stream stream(device(), own.native);
    plan.execute({zero.data()}, {out.data()}, {.stream = &stream});
    CHECK_CUDA(cudaStreamSynchronize(own.native));
    CHECK_CUDA(cudaStreamBeginCapture(own.native, cudaStreamCaptureModeGlobal));
    check_fails([&] { stream.synchronize(); }, OPRACK_INVALID_ARGUMENT, {"being captured"});
    cudaGraph_t graph = nullptr;
    CHECK_CUDA(cudaStreamEndCapture(own.native, &graph));
    CHECK_CUDA(cudaGraphDestroy(graph));
    check_fails([&] { stream.synchronize(); }, OPRACK_DATA_ERROR, {"blas.inverse"});
  }

  TEST_CASE("each replay of a captured plan reports its bad data") {
    const Tensor zero = filled(device(), {1, 1}, 0);
    const Tensor out = zero.to(device());
    const Plan plan(Operation(runtime(), "blas.inverse", {zero}), device());
    const OwnStream own;
    const Stream stream(device(), own.native);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK_CUDA(cudaStreamBeginCapture(own.native, cudaStreamCaptureModeGlobal));
    plan.execute({zero.data()}, {out.data()}, {.stream = &stream});
    CHECK_CUDA(cudaStreamEndCapture(own.native, &graph));
    CHECK_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    for (int round = 0; round < 3; ++round) {
      CHECK_CUDA(cudaGraphLaunch(executable, own.native));
      check_fails([&] { stream.synchronize(); }, OPRACK_DATA_ERROR, {"blas.inverse"});
    }
    CHECK_CUDA(cudaGraphExecDestroy(executable));
    CHECK_CUDA(cudaGraphDestroy(graph));
  }

  TEST_CASE("another thread can wait for a per-thread stream, but cannot queue work on it") {
    const Tensor x = filled(device(), {100}, 1);
    const Stream stream(device(), cudaStreamPerThread);
    const auto add = [&] { runtime().call("elementwise.add", {x, x}, {}, {{x}, &stream}); };
    add();
    for (const bool waits_for_device : {false, true}) {
      std::atomic<bool> has_run = false;
      const auto delay = [](void* flag) {
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        *static_cast<std::atomic<bool>*>(flag) = true;
      };
      CHECK_CUDA(cudaLaunchHostFunc(cudaStreamPerThread, delay, &has_run));
      add();
      std::thread([&] {
        waits_for_device ? device().synchronize() : stream.synchronize();
        CHECK(has_run.load());
        check_fails(add, OPRACK_INVALID_ARGUMENT, {"another thread's per-thread"});
      }).join();
      CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread));
    }
    CHECK(is_all(x, 8));
  }
}

// This suite ruins the tests' shared runtime, so it runs in a process of its own.
TEST_SUITE("reset") {
  TEST_CASE("after cudaDeviceReset calls fail, handles can be released, and a new runtime works") {
    const Tensor x = filled(device(), {100}, 1);
    const Stream stream(device());
    const CompiledGraph compiled(doublings(runtime()), device());
    const auto y = compiled.prepare({x});
    const auto add = [&] { runtime().call("elementwise.add", {x, x}, {}, {{x}, &stream}); };
    add();
    CHECK_CUDA(cudaSetDevice(0));  // CUDA's runtime resets only a device that it has used
    CHECK_CUDA(cudaDeviceReset());
    check_fails(add, OPRACK_DEVICE_ERROR, {"cudaDeviceReset"});

    const Runtime fresh;
    const Tensor z = filled(fresh.device("cuda"), {100}, 3);
    CHECK(is_all(fresh.call("elementwise.add", {z, z}), 6));
    check_fails(add, OPRACK_DEVICE_ERROR, {"cudaDeviceReset"});
    check_fails([&] { compiled.run_into({x}, y); }, OPRACK_DEVICE_ERROR, {"cudaDeviceReset"});
  }
}

}  // namespace
}  // namespace oprack::test
