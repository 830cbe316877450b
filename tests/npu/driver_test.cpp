// The driver through the public API: finding CANN, sharing it with a host, and surviving faults.
#include <cstdlib>
#include <thread>

#include "npu/emulator.hpp"
#include "support/arrays.hpp"

namespace oprack::test {
namespace {

// A CANN toolkit whose libraries are all one new copy of the emulator.
class Toolkit {
 public:
  Toolkit(const std::string& runtime_name, std::initializer_list<const char*> other_names)
      : folder_(make_folder()), cann(Emulator::fresh(folder_ + runtime_name)) {
    for (const char* name : other_names) {
      std::filesystem::create_symlink(folder_ + runtime_name, folder_ + name);
    }
  }
  Toolkit(const Toolkit&) = delete;
  Toolkit& operator=(const Toolkit&) = delete;
  ~Toolkit() { unsetenv("ASCEND_HOME_PATH"); }

 private:
  static std::string make_folder() {
    const std::string home = scratch_folder();
    setenv("ASCEND_HOME_PATH", home.c_str(), 1);
    std::filesystem::create_directory(home + "/lib64");
    return home + "/lib64/";
  }

  std::string folder_;

 public:
  const Emulator cann;
};

// The product of [[1 + 2i]] and itself, copied in and out.
Number square_on(const Runtime& host, const Stream* stream = nullptr) {
  std::complex<float> value(1, 2);
  const Tensor on_host = Tensor::wrap(host.device(), &value, OPRACK_C64, {1, 1});
  const Tensor a = on_host.to(host.device("npu"));
  const Tensor product = host.call("blas.gemm", {a, a}, {}, {.stream = stream});
  if (stream) stream->synchronize();
  on_host.copy_from(product);
  return value;
}

const Number square(-3, 4);

// Whether this machine's own CANN would be found in place of a test's.
bool has_real_cann() {
  const bool found = dlopen("libacl_rt.so", RTLD_LAZY) || dlopen("libascendcl.so", RTLD_LAZY) ||
                     std::getenv("ASCEND_TOOLKIT_HOME");
  if (found) MESSAGE("skipped: this machine has CANN");
  return found;
}

TEST_CASE("the emulated device says that it is one") {
  CHECK(std::string(device().name()) == "npu:0");
  CHECK(device().is_emulated());
  CHECK(device().info().processor_count == 20);
  CHECK(error_of([] { runtime().device("npu:1"); }).status() == OPRACK_NOT_FOUND);
}

TEST_CASE("without CANN the error says what was looked for and how to get the emulator") {
  if (has_real_cann()) return;
  const auto open = [] { Runtime({.npu_emulator = false}).device("npu"); };
  check_fails(open, OPRACK_NOT_FOUND,
              {"libacl_rt.so", "libascendcl.so", "ASCEND_HOME_PATH", "OPRACK_NPU_EMULATOR=1"});

  const std::string home = scratch_folder();
  std::filesystem::create_directories(home + "/lib64/libacl_rt.so");
  setenv("ASCEND_HOME_PATH", home.c_str(), 1);
  check_fails(open, OPRACK_NOT_FOUND, {home + "/lib64/libacl_rt.so: "});
  unsetenv("ASCEND_HOME_PATH");
}

TEST_CASE("both generations of the toolkit work, with asdBlas or without") {
  if (has_real_cann()) return;
  {
    const Toolkit old("libascendcl.so", {"libnnopbase.so", "libopapi.so"});
    CHECK(square_on(Runtime({.npu_emulator = false})) == square);
    CHECK(old.cann.calls("aclnnBatchMatMul") == 4);
    CHECK(old.cann.leaks().empty());
  }
  const Toolkit recent("libacl_rt.so",
                       {"libnnopbase.so", "libopapi_math.so", "libopapi_nn.so", "libasdsip.so"});
  CHECK(square_on(Runtime({.npu_emulator = false})) == square);
  CHECK(recent.cann.calls("asdBlasCgemm") == 1);
  CHECK(recent.cann.leaks().empty());
}

TEST_CASE("a host that has initialised CANN keeps it, with its context and streams") {
  if (has_real_cann()) return;
  const Toolkit toolkit("libacl_rt.so", {"libnnopbase.so", "libopapi.so"});
  const Emulator& cann = toolkit.cann;
  cann.must("aclInit", nullptr);
  cann.must("aclrtSetDevice", 0);
  void* native = cann.create("aclrtCreateStream");
  void* context = cann.create("aclrtCreateContext", 0);
  {
    const Runtime host({.npu_emulator = false});
    const Stream stream(host.device("npu"), native);
    CHECK(square_on(host, &stream) == square);
  }
  CHECK(cann.create("aclrtGetCurrentContext") == context);
  CHECK(cann.error_text().empty());
  CHECK(cann.leaks() == "context x1, stream x1");
  cann.must("aclrtDestroyContext", context);
  cann.must("aclrtSetDevice", 0);
  cann.must("aclrtDestroyStream", native);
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
