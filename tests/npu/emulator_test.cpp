// Tests that the emulator refuses or exposes each mistake that a chip might let pass by luck.
#include "npu/emulator.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace oprack::test {
namespace {

using Dims = std::vector<int64_t>;
using Floats = std::vector<float>;

enum AclDtype : int32_t {
  f32 = 0,
  i8 = 2,
  i32 = 3,
  u8 = 4,
  i16 = 6,
  f64 = 11,
  flag = 12,
  c64 = 16
};
enum Code {
  invalid_param = 100000,
  rt_param_invalid = 107000,
  null_pointer = 161001,
  param_invalid = 161002,
  core_exception = 507015
};
enum CopyKind : int32_t { to_device = 1, to_host = 2 };

constexpr size_t workspace_size = 4096;

// An initialised emulator with a stream and a workspace. It frees everything that it creates.
class Bench : public Emulator {
 public:
  Bench() : Emulator(fresh()) {
    must("aclInit", nullptr);
    must("aclrtSetDevice", 0);
    stream = new_stream();
    workspace = allocate(workspace_size);
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() {
    call("aclrtSynchronizeDevice");
    for (const auto& [destroy, handle] : owned_) call(destroy, handle);
  }

  void* own(const char* destroy, void* handle) {
    return owned_.emplace_back(destroy, handle).second;
  }
  void* new_stream() { return own("aclrtDestroyStream", create("aclrtCreateStream")); }
  void* allocate(size_t size) { return own("aclrtFree", create("aclrtMalloc", size, 0)); }

  template <class T>
  void* upload(const std::vector<T>& values) {
    const size_t size = values.size() * sizeof(T);
    void* memory = allocate(size);
    must("aclrtMemcpy", memory, size, values.data(), size, to_device);
    return memory;
  }

  // Does not wait.
  template <class T = float>
  std::vector<T> peek(void* memory, size_t count) {
    std::vector<T> values(count);
    must("aclrtMemcpy", values.data(), count * sizeof(T), memory, count * sizeof(T), to_host);
    return values;
  }

  // Packed, unless strides and the storage's shape are given.
  void* tensor(void* memory, AclDtype dtype, const Dims& dims, Dims strides = {},
               Dims storage = {}) {
    if (strides.empty()) {
      storage = dims;
      strides.assign(dims.size(), 1);
      for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
    }
    return own("aclDestroyTensor",
               call<void*>("aclCreateTensor", dims.data(), dims.size(), dtype, strides.data(),
                           int64_t{0}, 2, storage.data(), storage.size(), memory));
  }

  template <class... Arguments>
  int prepare(const std::string& name, Arguments... arguments) {
    return call((name + "GetWorkspaceSize").c_str(), arguments..., &needed, &executor);
  }
  int launch(const char* name) { return call(name, workspace, workspace_size, executor, stream); }
  int wait() { return call("aclrtSynchronizeStream", stream); }

  // Runs both phases and waits. Returns the first error code, or 0.
  template <class... Arguments>
  int run(const char* name, Arguments... arguments) {
    if (const int code = prepare(name, arguments...)) return code;
    if (const int code = launch(name)) return code;
    return wait();
  }

  void* stream = nullptr;
  void* workspace = nullptr;
  uint64_t needed = 0;
  void* executor = nullptr;

 private:
  std::vector<std::pair<const char*, void*>> owned_;
};

TEST_CASE("the emulator needs aclInit once, and a context on each thread") {
  const Emulator cann = Emulator::fresh();
  void* stream = nullptr;
  CHECK(cann.call("aclrtSetDevice", 0) == 100001);
  cann.must("aclInit", nullptr);
  CHECK(cann.call("aclInit", nullptr) == 100002);
  CHECK(cann.call("aclrtCreateStream", &stream) == 107002);
  CHECK(cann.error_text().find("no context") != std::string::npos);
  CHECK(cann.error_text().empty());
  CHECK(cann.call("aclrtSetDevice", 1) == 107001);
  cann.must("aclrtSetDevice", 0);
  stream = cann.create("aclrtCreateStream");
  std::thread([&] { CHECK(cann.call("aclrtSynchronizeStream", stream) == 107002); }).join();

  void* other = cann.create("aclrtCreateContext", 0);
  CHECK(cann.call("aclrtSynchronizeStream", stream) == 107003);
  cann.must("aclrtDestroyContext", other);
  cann.must("aclrtSetDevice", 0);
  cann.must("aclrtDestroyStream", stream);
}

TEST_CASE("the host cannot reach device memory, and copies are checked") {
  Bench cann;
  char* memory = static_cast<char*>(cann.allocate(16));
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  // The system reports a bad address where a load would end the process.
  CHECK((write(ends[1], memory, 1) == -1 && errno == EFAULT));
  close(ends[0]);
  close(ends[1]);

  CHECK(std::isnan(cann.peek(memory, 4)[3]));
  char host[32] = {};
  const auto copy = [&](void* to, size_t room, void* from, size_t size, CopyKind kind) {
    return cann.call("aclrtMemcpy", to, room, from, size, kind);
  };
  CHECK(copy(memory + 8, 8, host, 8, to_device) == 0);
  CHECK(copy(memory + 8, 9, host, 9, to_device) == rt_param_invalid);
  CHECK(copy(memory, 4, host, 8, to_device) == invalid_param);
  CHECK(copy(memory, 8, host, 8, to_host) == invalid_param);
  CHECK(cann.call("aclrtFree", memory + 8) == invalid_param);
  CHECK(cann.call("aclrtMalloc", &memory, size_t{1} << 40, 0) == 207001);
}

TEST_CASE("work waits for a synchronisation with its own stream") {
  Bench cann;
  void* memory = cann.upload(Floats{1});
  void* other = cann.new_stream();
  auto* pinned =
      static_cast<float*>(cann.own("aclrtFreeHost", cann.create("aclrtMallocHost", sizeof(float))));
  const auto read_on_other = [&] {
    *pinned = -1;
    cann.must("aclrtMemcpyAsync", pinned, size_t{4}, memory, size_t{4}, to_host, other);
    CHECK(*pinned == -1);
    cann.must("aclrtSynchronizeStream", other);
    return *pinned;
  };
  cann.must("aclrtMemsetAsync", memory, size_t{4}, 0, size_t{4}, cann.stream);
  CHECK(cann.peek(memory, 1)[0] == 1);
  CHECK(read_on_other() == 1);
  CHECK(cann.call("aclrtDestroyStream", cann.stream) == rt_param_invalid);

  void* event = cann.own("aclrtDestroyEvent", cann.create("aclrtCreateEventExWithFlag", 1));
  cann.must("aclrtRecordEvent", event, cann.stream);
  int32_t complete = -1;
  cann.must("aclrtQueryEventStatus", event, &complete);
  CHECK(complete == 0);
  cann.must("aclrtStreamWaitEvent", other, event);
  CHECK(read_on_other() == 0);

  void* untimed = cann.own("aclrtDestroyEvent", cann.create("aclrtCreateEventExWithFlag", 2));
  CHECK(cann.call("aclrtStreamWaitEvent", other, untimed) == rt_param_invalid);
}

TEST_CASE("memory that is freed before its work has run is a fault") {
  Bench cann;
  void* memory = cann.create("aclrtMalloc", size_t{4}, 0);
  cann.must("aclrtMemsetAsync", memory, size_t{4}, 0, size_t{4}, cann.stream);
  cann.must("aclrtFree", memory);
  cann.allocate(4);
  CHECK(cann.wait() == core_exception);
  CHECK(cann.error_text().find("aclrtMemsetAsync") != std::string::npos);
  CHECK(cann.wait() == 0);
}

TEST_CASE("an executor runs once, and its workspace is checked") {
  Bench cann;
  void* memory = cann.upload(Floats{1, 2});
  void* x = cann.tensor(memory, f32, {2});
  const auto launch_with = [&](void* workspace, int64_t excess) {
    REQUIRE(cann.prepare("aclnnNeg", x, x) == 0);
    return cann.call("aclnnNeg", workspace, cann.needed + excess, cann.executor, cann.stream);
  };
  CHECK(launch_with(cann.workspace, 0) == 0);
  CHECK(cann.launch("aclnnNeg") == null_pointer);
  CHECK(cann.wait() == 0);
  CHECK(cann.peek(memory, 2) == Floats{-1, -2});

  Floats on_host(workspace_size);
  CHECK(launch_with(cann.workspace, -1) == param_invalid);
  CHECK(launch_with(on_host.data(), 0) == rt_param_invalid);
  CHECK(launch_with(cann.allocate(cann.needed - 1), 0) == rt_param_invalid);
  void* inside = cann.tensor(cann.workspace, f32, {2});
  CHECK(cann.run("aclnnNeg", x, inside) == param_invalid);

  // What was in the workspace is lost.
  void* precious = cann.upload(on_host);
  CHECK(launch_with(precious, 0) == 0);
  CHECK(cann.wait() == 0);
  CHECK(std::isnan(cann.peek(precious, 1)[0]));

  REQUIRE(cann.prepare("aclnnNeg", x, x) == 0);
  CHECK(cann.call("aclDestroyAclOpExecutor", cann.executor) == param_invalid);
  cann.must("aclSetAclOpExecutorRepeatable", cann.executor);
  CHECK(cann.launch("aclnnAbs") == param_invalid);
  CHECK(cann.launch("aclnnNeg") == 0);
  CHECK(cann.launch("aclnnNeg") == 0);
  cann.must("aclDestroyAclOpExecutor", cann.executor);
}

TEST_CASE("operators keep to the vendor's dtypes, ranks and layouts") {
  Bench cann;
  void* memory = cann.allocate(256);
  const auto packed = [&](AclDtype dtype, const Dims& dims) {
    return cann.tensor(memory, dtype, dims);
  };
  for (const AclDtype dtype : {f64, c64}) {
    void* x = packed(dtype, {1, 2, 2});
    CHECK(cann.prepare("aclnnBatchMatMul", x, x, x, int8_t{0}) == param_invalid);
    CHECK(cann.prepare("aclnnIsInf", x, packed(flag, {1, 2, 2})) == param_invalid);
    for (const char* name : {"aclnnTanh", "aclnnExpm1", "aclnnLog10"}) {
      CHECK(cann.prepare(name, x, x) == param_invalid);
    }
  }
  for (const AclDtype dtype : {u8, i16}) {
    CHECK(cann.prepare("aclnnNeg", packed(dtype, {2}), packed(dtype, {2})) == param_invalid);
  }
  void* high = packed(f32, Dims(9, 1));
  CHECK(cann.prepare("aclnnNeg", high, high) == param_invalid);

  void* x = packed(f32, {2});
  CHECK(cann.prepare("aclnnNeg", x, packed(f32, {3})) == param_invalid);
  CHECK(cann.prepare("aclnnNeg", cann.tensor(memory, f32, {2}, {-1}, {2}), x) == param_invalid);
  CHECK(cann.prepare("aclnnNeg", cann.tensor(memory, f32, {2}, {2}, {2}), x) == param_invalid);
  CHECK(cann.prepare("aclnnNeg", x, cann.tensor(memory, f32, {2}, {0}, {2})) == param_invalid);
  void* gapped = cann.tensor(memory, c64, {2}, {2}, {3});
  CHECK(cann.prepare("aclnnInplaceCopy", gapped, packed(c64, {2})) == param_invalid);
  CHECK(cann.prepare("aclnnCast", gapped, f32, x) == param_invalid);
  CHECK(cann.run("aclnnNeg", packed(f32, {65}), packed(f32, {65})) == rt_param_invalid);
}

TEST_CASE("what the vendor does not promise comes out wrong") {
  Bench cann;
  void* out = cann.allocate(64);
  void* floats = cann.tensor(cann.upload(Floats{NAN, 3.9F, 1e20F}), f32, {3});
  REQUIRE(cann.run("aclnnCast", floats, i32, cann.tensor(out, i32, {3})) == 0);
  CHECK(cann.peek<int32_t>(out, 3) == std::vector<int32_t>{0, 3, 0x5a5a5a5a});

  void* integers = cann.tensor(cann.upload(std::vector<int32_t>{257, 4097, 0}), i32, {3});
  REQUIRE(cann.run("aclnnCast", integers, i8, cann.tensor(out, i8, {3})) == 0);
  CHECK(cann.peek<int8_t>(out, 3) == std::vector<int8_t>{1, 0x5a, 0});
  CHECK(cann.run("aclnnDivMod", integers, integers, 2, cann.tensor(out, i32, {3})) == 507018);

  const float fine = 1 + 0x1p-20F;
  void* factor = cann.tensor(cann.upload(Floats{fine}), f32, {1, 1, 1});
  void* product = cann.tensor(out, f32, {1, 1, 1});
  for (const int8_t math : {0, 1, 2, 3}) {
    REQUIRE(cann.run("aclnnBatchMatMul", factor, factor, product, math) == 0);
    CHECK(cann.peek(out, 1)[0] == (math == 0 ? fine * fine : 1));
  }

  void* singular = cann.tensor(cann.upload(Floats{1, 2, 2, 4}), f32, {2, 2});
  CHECK(cann.run("aclnnInverse", singular, cann.tensor(out, f32, {2, 2})) == 507018);

  void* large = cann.tensor(cann.upload(Floats{1e30F, 0}), c64, {1});
  REQUIRE(cann.run("aclnnDiv", large, large, cann.tensor(out, c64, {1})) == 0);
  CHECK(std::isnan(cann.peek(out, 1)[0]));
}

// Runs `action` in a child process, and returns what the child prints to standard error.
std::string errors_at_exit(const std::function<void()>& action) {
  const std::string file = scratch_folder() + "/errors";
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    action();
    std::exit(std::freopen(file.c_str(), "w", stderr) ? 0 : 1);
  }
  REQUIRE(waitpid(child, nullptr, 0) == child);
  return contents_of(file);
}

TEST_CASE("calls that lack padding between an operand and the workspace are listed at exit") {
  Bench cann;
  char* memory = static_cast<char*>(cann.allocate(4096));
  void* x = cann.tensor(memory, f32, {9});
  const std::string errors = errors_at_exit([&] {
    for (const int gap : {96, 64, 36}) {
      cann.prepare("aclnnNeg", x, x);
      cann.call("aclnnNeg", memory + gap, cann.needed, cann.executor, cann.stream);
    }
  });
  CHECK(errors.find("2 calls lacked padding") != std::string::npos);
}

TEST_CASE("a capture runs nothing, and a wait or a blocking copy invalidates it") {
  Bench cann;
  void* memory = cann.upload(Floats{1});
  void* graph = nullptr;
  const auto capture = [&](const std::function<void()>& calls) {
    cann.must("aclmdlRICaptureBegin", cann.stream, 0);
    calls();
    return cann.call("aclmdlRICaptureEnd", cann.stream, &graph);
  };
  float value = 0;
  const auto download = [&] {
    return cann.call("aclrtMemcpy", &value, sizeof value, memory, sizeof value, to_host);
  };
  const auto clear = [&] {
    cann.must("aclrtMemsetAsync", memory, sizeof value, 0, sizeof value, cann.stream);
  };
  CHECK(capture([&] { CHECK(cann.wait() == 107027); }) != 0);
  CHECK(capture([&] { CHECK(download() == 107030); }) != 0);
  REQUIRE(capture(clear) == 0);
  cann.own("aclmdlRIDestroy", graph);
  CHECK((cann.wait() == 0 && cann.peek(memory, 1)[0] == 1));
  cann.must("aclmdlRIExecuteAsync", graph, cann.stream);
  CHECK((cann.wait() == 0 && cann.peek(memory, 1)[0] == 0));
}

TEST_CASE("asdBlas has its size limits, ignores info and does not pivot small matrices") {
  Bench cann;
  const auto new_handle = [&] {
    return cann.own("_ZN6AsdSip14asdBlasDestroyEPv", cann.create("_ZN6AsdSip13asdBlasCreateERPv"));
  };
  void* handle = new_handle();
  const auto plan_inverse = [&](int64_t n, int64_t batch) {
    return cann.call("_ZN6AsdSip29asdBlasMakeCmatinvBatchedPlanEPvll", handle, n, batch);
  };
  const auto plan_product = [&](int64_t size, int64_t lda) {
    return cann.call("_ZN6AsdSip20asdBlasMakeCgemmPlanEPvNS_18asdBlasOperation_tES1_llllll",
                     new_handle(), 0, 0, size, size, size, lda, size, size);
  };
  CHECK(plan_product(8192, 8192) == 0);
  CHECK(plan_product(8193, 8193) == invalid_param);
  CHECK(plan_product(4, 5) == invalid_param);
  CHECK(plan_inverse(257, 1) == invalid_param);
  CHECK(plan_inverse(2, 3001) == invalid_param);
  CHECK(plan_inverse(2, 1) == 0);
  CHECK(plan_inverse(2, 1) == invalid_param);

  void* swap = cann.tensor(cann.upload(Floats{0, 0, 1, 0, 1, 0, 0, 0}), c64, {1, 2, 2});
  void* out = cann.allocate(32);
  void* info = cann.upload(std::vector<int32_t>{77});
  const auto invert = [&] {
    const int64_t n = 2;
    return cann.call("_ZN6AsdSip21asdBlasCmatinvBatchedEPvlP9aclTensorlS2_lS2_l", handle, n, swap,
                     n, cann.tensor(out, c64, {1, 2, 2}), n, cann.tensor(info, i32, {1}),
                     int64_t{1});
  };
  cann.must("_ZN6AsdSip16asdBlasSetStreamEPvS0_", handle, cann.stream);
  CHECK(invert() == rt_param_invalid);
  cann.must("_ZN6AsdSip19asdBlasSetWorkspaceEPvS0_", handle, cann.workspace);
  CHECK(invert() == 0);
  CHECK(cann.call("_ZN6AsdSip14asdBlasDestroyEPv", handle) == invalid_param);
  CHECK(cann.wait() == 0);
  CHECK(std::isnan(cann.peek(out, 8)[2]));
  CHECK(cann.peek<int32_t>(info, 1)[0] == 77);
}

TEST_CASE("only the first run of an asdBlas inverse plan is right") {
  Bench cann;
  const int64_t one = 1;
  void* handle =
      cann.own("_ZN6AsdSip14asdBlasDestroyEPv", cann.create("_ZN6AsdSip13asdBlasCreateERPv"));
  cann.must("_ZN6AsdSip29asdBlasMakeCmatinvBatchedPlanEPvll", handle, one, one);
  cann.must("_ZN6AsdSip16asdBlasSetStreamEPvS0_", handle, cann.stream);
  cann.must("_ZN6AsdSip19asdBlasSetWorkspaceEPvS0_", handle, cann.workspace);
  void* two = cann.tensor(cann.upload(Floats{2, 0}), c64, {1, 1, 1});
  void* out = cann.allocate(8);
  for (const float result : {0.5F, 0.25F}) {
    cann.must("_ZN6AsdSip21asdBlasCmatinvBatchedEPvlP9aclTensorlS2_lS2_l", handle, one, two, one,
              cann.tensor(out, c64, {1, 1, 1}), one, cann.tensor(cann.allocate(4), i32, {1}), one);
    CHECK((cann.wait() == 0 && cann.peek(out, 1)[0] == result));
  }
}

TEST_CASE("a kernel binary is checked when it loads and when it touches memory") {
  Bench cann;
  const std::string code = contents_of(BINARY_FILE);
  void* binary = nullptr;
  CHECK(cann.call("aclrtBinaryLoadFromData", "text", size_t{4}, nullptr, &binary) == invalid_param);
  cann.must("aclrtBinaryLoadFromData", code.data(), code.size(), nullptr, &binary);
  cann.own("aclrtBinaryUnLoad", binary);
  void* kernel = nullptr;
  CHECK(cann.call("aclrtBinaryGetFunction", binary, "thrice", &kernel) == invalid_param);
  cann.must("aclrtBinaryGetFunction", binary, "twice", &kernel);

  void* memory = cann.upload(Floats{1, 2, 3});
  int64_t count = 3;
  void* arguments[] = {&memory, &memory, &count};
  cann.must("aclrtLaunchKernelWithArgsArray", kernel, 2, cann.stream, nullptr, +arguments);
  struct {
    void *x, *out;
    int64_t count;
  } too_many{memory, memory, 4};
  const auto launch_packed = [&](size_t size) {
    return cann.call("aclrtLaunchKernelWithHostArgs", kernel, 2, cann.stream, nullptr, &too_many,
                     size, nullptr, size_t{0});
  };
  CHECK(launch_packed(sizeof too_many - 1) == invalid_param);
  CHECK(launch_packed(sizeof too_many) == 0);
  CHECK(cann.wait() == core_exception);
  CHECK(cann.peek(memory, 3) == Floats{2, 4, 6});
}

TEST_CASE("an injected fault happens once, at the chosen call") {
  setenv("OPRACK_NPU_FAULT", "aclrtMalloc:2", 1);
  Bench cann;  // makes the first allocation
  unsetenv("OPRACK_NPU_FAULT");
  void* memory = nullptr;
  CHECK(cann.call("aclrtMalloc", &memory, size_t{4}, 0) == 207001);
  memory = cann.allocate(4);
  CHECK(cann.inject("task", 1) == 0);
  cann.must("aclrtMemsetAsync", memory, size_t{4}, 0, size_t{4}, cann.stream);
  CHECK(cann.wait() == core_exception);
}

TEST_CASE("leaks are listed on request and when the process exits") {
  const Emulator cann = Emulator::fresh();
  cann.must("aclInit", nullptr);
  cann.must("aclrtSetDevice", 0);
  void* stream = cann.create("aclrtCreateStream");
  void* memory = cann.create("aclrtMalloc", size_t{4}, 0);
  CHECK(cann.leaks() == "device allocation x1, stream x1");

  CHECK(errors_at_exit([] {}).find("leaked device allocation x1, stream x1") != std::string::npos);

  cann.must("aclrtDestroyStream", stream);
  cann.must("aclrtFree", memory);
  CHECK(cann.leaks().empty());
}

}  // namespace
}  // namespace oprack::test
