// The driver inside a host program: beside its own use of CUDA, at its exit, and with no GPU.
#include <cuda.h>

#include <thread>

#include "cuda/own_stream.hpp"
#include "cuda/programs.hpp"
#include "libraries.hpp"

namespace oprack::test {
namespace {

namespace fs = std::filesystem;

struct Outcome {
  int status;
  std::string output;
};

Outcome run_exit_host(const std::string& environment = "") {
  const std::string command =
      sdk::concat(environment, " '", program_folder().string(), "/cuda_exit_host'");
  FILE* pipe = popen(command.c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output(4096, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  return {pclose(pipe), output};
}

TEST_CASE("each reason for having no GPU has its message") {
  const auto check_reason = [](CUresult result, int version, const char* phrase) {
    const Outcome outcome = run_exit_host(
        sdk::concat("MOCK_CUDA_RESULT=", static_cast<int>(result), " MOCK_CUDA_VERSION=", version,
                    " LD_LIBRARY_PATH='", program_folder().string(), "/mock_cuda'"));
    INFO(outcome.output);
    CHECK(outcome.output.find(phrase) != std::string::npos);
  };
  check_reason(CUDA_ERROR_STUB_LIBRARY, 0, "the CUDA toolkit's stub");
  check_reason(CUDA_ERROR_NO_DEVICE, 13000, "sees no GPU");
  check_reason(CUDA_SUCCESS, 11080, "too old: it runs CUDA 11.8");
}

// Counts the kernels that a fresh runtime compiles for one sum, which it checks.
int compilations_for_a_sum(const std::string& cache_folder) {
  int compilations = 0;
  const Runtime fresh({.log = "debug",
                       .settings = {"cache_dir=" + cache_folder},
                       .log_sink =
                           [](void* count, oprack_log_level, const char* line) {
                             const std::string_view text = line;
                             *static_cast<int*>(count) += text.find("compiled a CUDA") != text.npos;
                           },
                       .log_user = &compilations});
  for (const int64_t length : {3, 5}) {
    std::vector<float> values(length, 2);
    const Tensor on_host = Tensor::wrap(fresh.device(), values.data(), OPRACK_F32, {length});
    const Tensor x = on_host.to(fresh.device("cuda"));
    on_host.copy_from(fresh.call("elementwise.add", {x, x}));
    CHECK(values == std::vector<float>(length, 4));
  }
  return compilations;
}

TEST_SUITE("gpu") {
  TEST_CASE("a call runs on the host's own memory and stream, in that stream's order") {
    constexpr int64_t count = 1 << 22;
    const OwnStream own;
    void* memory = nullptr;
    CHECK_CUDA(cudaMalloc(&memory, count));
    {
      const Runtime later;
      const Stream stream(later.device("cuda"), own.native);
      const Tensor x = Tensor::wrap(later.device("cuda"), memory, OPRACK_U8, {count});
      for (int value = 1; value <= 20; ++value) {
        CHECK_CUDA(cudaMemsetAsync(memory, value, count, own.native));
        later.call("elementwise.add", {x, x}, {}, {{x}, &stream});
      }
    }
    // The runtime is gone, and the host's CUDA goes on.
    std::vector<char> bytes(count);
    CHECK_CUDA(cudaMemcpyAsync(bytes.data(), memory, count, cudaMemcpyDefault, own.native));
    CHECK_CUDA(cudaStreamSynchronize(own.native));
    CHECK((bytes == std::vector<char>(count, 40)));
    CHECK_CUDA(cudaFree(memory));
  }

  TEST_CASE("the default stream is ordered with the host's legacy stream") {
    constexpr int64_t count = 1 << 24;
    const Tensor x(device(), OPRACK_U8, {count});
    for (int value = 1; value <= 20; ++value) {
      CHECK_CUDA(cudaMemsetAsync(x.data(), value, count));
      runtime().call("elementwise.add", {x, x}, {}, {{x}});
    }
    std::vector<char> bytes(count);
    CHECK_CUDA(cudaMemcpy(bytes.data(), x.data(), count, cudaMemcpyDefault));
    CHECK((bytes == std::vector<char>(count, 40)));
  }

  TEST_CASE("the thread's current context is left as it was found") {
    void* library = cuda::open_library("cuda", 1);
    const cuda::Imported<decltype(cuCtxGetCurrent)> current(library, "cuCtxGetCurrent");
    const auto check_left_alone = [&](CUcontext expected) {
      const Placed x(Array(OPRACK_F32, {4}, {3}));
      check_close(read(runtime().call("elementwise.mul", {x, x})), std::vector<Number>(4, 9));
      CUcontext found = nullptr;
      CHECK(current(&found) == CUDA_SUCCESS);
      CHECK(found == expected);
    };
    std::thread(check_left_alone, nullptr).join();

    CUcontext own = nullptr;
    using Create = CUresult(CUcontext*, unsigned, CUdevice);
    CHECK_CUDA(cuda::Imported<Create>(library, "cuCtxCreate_v2")(&own, 0, 0));
    check_left_alone(own);
    CHECK_CUDA(cuda::Imported<decltype(cuCtxDestroy)>(library, "cuCtxDestroy_v2")(own));
  }

  TEST_CASE("a graph captures a plan and a first call, and replays them") {
    const Placed sum(Array(OPRACK_I16, {100}, {1}));
    const Placed step(Array(OPRACK_I16, {100}, {2}));
    const Tensor& x = sum;
    const Plan plan(Operation(runtime(), "elementwise.add", {x, step.tensor()}), device());
    const OwnStream own;
    const Stream stream(device(), own.native);

    cudaGraph_t graph = nullptr;
    CHECK_CUDA(cudaStreamBeginCapture(own.native, cudaStreamCaptureModeGlobal));
    plan.execute({x.data(), step.tensor().data()}, {x.data()}, {.stream = &stream});
    runtime().call("elementwise.mul", {x, step}, {}, {{x}, &stream});
    CHECK_CUDA(cudaStreamEndCapture(own.native, &graph));
    check_close(sum.read(), std::vector<Number>(100, 1));

    cudaGraphExec_t replay = nullptr;
    CHECK_CUDA(cudaGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 2; ++i) CHECK_CUDA(cudaGraphLaunch(replay, own.native));
    CHECK_CUDA(cudaStreamSynchronize(own.native));
    check_close(sum.read(), std::vector<Number>(100, 16));
    CHECK_CUDA(cudaGraphExecDestroy(replay));
    CHECK_CUDA(cudaGraphDestroy(graph));
  }

  TEST_CASE("a kernel is compiled once, and again if its entry on disk is damaged") {
    const std::string folder = scratch_folder();
    CHECK(compilations_for_a_sum(folder) == 1);
    CHECK(compilations_for_a_sum(folder) == 0);
    const fs::path entry = fs::directory_iterator(folder + "/cuda")->path();
    fs::resize_file(entry, fs::file_size(entry) - 100);
    CHECK(compilations_for_a_sum(folder) == 1);
    CHECK(compilations_for_a_sum(folder) == 0);
    // A cache that cannot be written costs only time.
    CHECK(compilations_for_a_sum(entry) == 1);
  }

  TEST_CASE("a kernel that was built for another GPU is passed over with that reason") {
    const Runtime owner({.pack_paths = {program_folder() / "cuda_packs"}});
    const Tensor out(owner.device("cuda"), OPRACK_U8, {});
    check_fails([&] { owner.call("old_gpu.seven", {}, {}, {.out = {out}, .kernel = "compiled"}); },
                OPRACK_UNSUPPORTED, {"old_gpu.seven", "built for another GPU"});
    check_close(read(owner.call("old_gpu.seven", {}, {}, {.out = {out}})), {7});
  }

  TEST_CASE("a process exits cleanly with work queued, and with calls after CUDA's teardown") {
    const Outcome outcome = run_exit_host();
    INFO(outcome.output);
    CHECK(outcome.status == 0);
    CHECK(outcome.output.ends_with("survived\n"));
  }
}

}  // namespace
}  // namespace oprack::test
