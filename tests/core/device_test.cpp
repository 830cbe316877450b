// Memory, copies, streams, events and traces, on the device under test.
#include <fstream>
#include <thread>

#include "support/arrays.hpp"
#include "support/device_memory.hpp"

namespace oprack::test {
namespace {

Tensor on_host(Array& values) {
  return Tensor::wrap(runtime().device(), values.data<char>(), values.dtype(), values.shape());
}

TEST_CASE("devices are named in any case, and a wrong name says what there is") {
  std::string name = device().name();
  name[0] = static_cast<char>(std::toupper(name[0]));
  CHECK(runtime().device(name) == device());
  const std::string kind = device().info().kind;
  check_fails([&] { runtime().device(kind + ":999"); }, OPRACK_NOT_FOUND,
              {":999", "the last of its kind"});
  check_fails([&] { runtime().device("cpo"); }, OPRACK_NOT_FOUND, {"did you mean cpu?"});
  check_fails([&] { runtime().device("cpu:x"); }, OPRACK_INVALID_ARGUMENT, {"KIND:N"});
}

TEST_CASE("copies keep the values between any two layouts, and touch nothing else") {
  for (const Dtype dtype : {OPRACK_U8, OPRACK_F16, OPRACK_C128}) {
    Array values = uniform_array(dtype, {3, 5, 7}, 1, 0, 200);
    for (const Order from : all_orders) {
      const Placed source(values, from);
      CHECK(read(source).has_same_bits(values));
      const Placed uploaded(dtype, values.shape(), from);
      uploaded.tensor().copy_from(on_host(values));
      CHECK(uploaded.read().has_same_bits(values));
      for (const Order to : all_orders) {
        const Placed target(dtype, values.shape(), to);
        target.tensor().copy_from(source);
        CHECK(target.read().has_same_bits(values));
      }
    }
  }
}

TEST_CASE("a copy may overlap its source, and may not change dtype or shape") {
  const Placed square(Array(OPRACK_F32, {2, 2}, {0, 1, 2, 3}));
  const Tensor& x = square;
  x.copy_from(x.permute({1, 0}));
  check_close(square.read(), {0, 2, 1, 3});
  x.reshape({4}).slice(0, 1, 4).copy_from(x.reshape({4}).slice(0, 0, 3));
  check_close(square.read(), {0, 0, 2, 1});
  check_fails([&] { x.copy_from(x.reshape({4})); }, OPRACK_INVALID_ARGUMENT,
              {"f32 4 into f32 2x2"});
  check_fails(
      [&] {
        x.copy_from(Tensor(device(), OPRACK_I32, {2, 2}));
      },
      OPRACK_INVALID_DTYPE, {"i32"});
  check_fails(
      [&] {
        x.copy_from_async(x.permute({1, 0}));
      },
      OPRACK_INVALID_ARGUMENT, {"plain copy"});
}

TEST_CASE("tensors pass between two runtimes by a copy") {
  const Array values = uniform_array(OPRACK_F32, {9, 4}, 2);
  const Runtime other;
  const Tensor moved = Placed(values).tensor().permute({1, 0}).to(other.device(device().name()));
  CHECK(read(moved.permute({1, 0})).has_same_bits(values));
}

TEST_CASE("events order streams, and the plain copy waits for them all") {
  constexpr int64_t count = 1 << 20;
  const auto pinned = detail::result_of<void*>(oprack_device_allocate_pinned, device().handle(),
                                               count * sizeof(float));
  std::fill_n(static_cast<float*>(pinned), count, 1.5F);
  const Tensor x(device(), OPRACK_F32, {count});
  const Stream first(device());
  const Stream second(device());
  const Event start(device());
  const Event copied(device());
  check_fails([&] { copied.seconds_since(start); }, OPRACK_INVALID_ARGUMENT, {"recorded"});

  start.record(first);
  check(oprack_copy_async(device().handle(), x.data(), nullptr, pinned, count * sizeof(float),
                          first.handle()));
  copied.record(first);
  second.wait(copied);
  check_close(read(runtime().call("elementwise.add", {x, x}, {}, {.stream = &second})),
              std::vector<Number>(count, 3));
  CHECK(copied.seconds_since(start) >= 0);
  check(oprack_device_free(device().handle(), pinned));
  check_fails([&] { check(oprack_device_free(device().handle(), pinned)); },
              OPRACK_INVALID_ARGUMENT, {"already freed"});
}

TEST_CASE("memory that queued work uses is not reused") {
  constexpr int64_t count = 1 << 18;
  Array ones(OPRACK_F32, {count}, {1});
  Array sevens(OPRACK_F32, {count}, {7});
  Stream busy(device());
  const Stream other(device());
  const Tensor sum = on_host(ones).to(device());
  {
    const Tensor term = on_host(ones).to(device());
    for (int i = 0; i < 20; ++i)
      runtime().call("elementwise.add", {sum, term}, {}, {.out = {sum}, .stream = &busy});
  }
  SUBCASE("while its stream lives") {}
  SUBCASE("after its stream is released") { busy = {}; }
  const Tensor newcomer(device(), OPRACK_F32, {count});
  newcomer.copy_from_async(on_host(sevens), other);
  other.synchronize();
  check_close(read(sum), std::vector<Number>(count, 21));
}

TEST_CASE("a queued copy keeps its host tensor, and a borrowed buffer is returned only when idle") {
  Array values = uniform_array(OPRACK_F32, {1 << 16}, 3);
  const Stream stream(device());
  const Tensor target(device(), OPRACK_F32, values.shape());
  target.copy_from_async(on_host(values).to(runtime().device()), stream);
  std::fill_n(Tensor(runtime().device(), OPRACK_F32, values.shape()).data<float>(), values.size(),
              0.0F);

  int returned = 0;
  Tensor borrowed = Tensor::make(
      oprack_tensor_wrap, device().handle(), target.data(), OPRACK_F32, 1, values.shape().data(),
      nullptr, +[](void* user) { ++*static_cast<int*>(user); }, &returned);
  const Tensor result =
      runtime().call("elementwise.maximum", {borrowed, borrowed}, {}, {.stream = &stream});
  CHECK(returned == 0);
  borrowed = {};
  stream.synchronize();
  CHECK(returned == 1);
  CHECK(read(result).has_same_bits(values));
}

TEST_CASE("freed memory is cached until it is trimmed, and too much is an error") {
  device().trim();
  const uint64_t live = memory_use(device()).live;
  const void* address = Tensor(device(), OPRACK_U8, {1 << 20}).data();
  CHECK(memory_use(device()) == MemoryUse{live, 1 << 20});
  CHECK(Tensor(device(), OPRACK_F32, {(1 << 18) - 5}).data() == address);
  check_fails([] { Tensor(device(), OPRACK_U8, {int64_t{1} << 50}); }, OPRACK_OUT_OF_MEMORY,
              {device().name()});
  CHECK(memory_use(device()) == MemoryUse{live, 0});
}

TEST_CASE("a host can lend its own allocator") {
  const Runtime other;
  Lender lender(other.device(device().name()));
  const Placed x(Array(OPRACK_F32, {2}, {1, 2}));
  runtime().call("elementwise.add", {x, x});
  lender.serve(device());
  Tensor sum = runtime().call("elementwise.add", {x, x});
  check_fails([] { Tensor(device(), OPRACK_U8, {int64_t{1} << 50}); }, OPRACK_OUT_OF_MEMORY,
              {"host's allocator"});
  check(oprack_device_set_allocator(device().handle(), nullptr));
  CHECK(lender.lent_blocks() == 1);
  check_close(read(sum), {2, 4});
  sum = {};
  device().synchronize();
  CHECK(lender.lent_blocks() == 0);
}

TEST_CASE("a host's own stream carries the work") {
  const Stream hosts(device());
  const Placed x(Array(OPRACK_F32, {2}, {1, 2}));
  for (int i = 0; i < 200; ++i) {
    const Stream wrapped(device(), hosts.native());
    runtime().call("elementwise.maximum", {x, x}, {}, {.out = {x}, .stream = &wrapped});
    if (i == 0) runtime().call("elementwise.add", {x, x}, {}, {.out = {x}, .stream = &wrapped});
  }
  check_close(x.read(), {2, 4});
}

TEST_CASE("a plan's data error comes at the next synchronisation, or at once in blocking mode") {
  Array matrices(OPRACK_F32, {2, 1, 1}, {2, 0});
  for (const bool blocks : {false, true}) {
    const Runtime owner({.launch_blocking = blocks});
    const Device own = owner.device(device().name());
    const Tensor a = on_host(matrices).to(own);
    const Tensor out(own, a.dtype(), a.shape());
    const Plan plan(Operation(owner, "blas.inverse", {a}), own);
    const Stream stream(own);
    const auto execute = [&] { plan.execute({a.data()}, {out.data()}, {.stream = &stream}); };
    if (blocks || own.is_cpu()) {
      check_fails(execute, OPRACK_DATA_ERROR, {"blas.inverse", "1"});
    } else {
      execute();
      check_fails([&] { stream.synchronize(); }, OPRACK_DATA_ERROR, {"blas.inverse", "1"});
    }
    CHECK_NOTHROW(stream.synchronize());
  }
}

TEST_CASE("a data error outlives its stream") {
  const Placed singular(Array(OPRACK_F32, {1, 1}));
  const Tensor& a = singular;
  const Plan plan(Operation(runtime(), "blas.inverse", {a}), device());
  const auto execute_and_wait = [&] {
    {
      const Stream stream(device());
      const Event done(device());
      plan.execute({a.data()}, {a.data()}, {.stream = &stream});
      done.record(stream);
      done.synchronize();
    }
    for (int i = 0; i < 3; ++i) Stream{device()};
    device().synchronize();
  };
  check_fails(execute_and_wait, OPRACK_DATA_ERROR, {"blas.inverse"});
}

TEST_CASE("handles may be released in any order, with work queued") {
  std::optional<Runtime> owner(std::in_place);
  Array values(OPRACK_F32, {2}, {1, 2});
  const Device own = owner->device(device().name());
  Tensor x = on_host(values).to(own);
  const Tensor y(own, x.dtype(), x.shape());
  {
    const Plan plan(Operation(*owner, "elementwise.add", {x, x}), own);
    const Stream stream(own);
    owner.reset();
    plan.execute({x.data(), x.data()}, {y.data()}, {.stream = &stream});
    x = {};
  }
  check_close(read(y), {2, 4});
}

TEST_CASE("threads may share a device") {
  std::vector<Tensor> sums(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(sums.size());
    for (Tensor& sum : sums) {
      threads.emplace_back([&sum] {
        Array ones(OPRACK_F32, {1000}, {1});
        const Stream stream(device());
        const Tensor one = on_host(ones).to(device());
        sum = one;
        for (int i = 1; i < 200; ++i)
          sum = runtime().call("elementwise.add", {sum, one}, {}, {.stream = &stream});
      });
    }
  }
  for (const Tensor& sum : sums) check_close(read(sum), std::vector<Number>(1000, 200));
}

TEST_CASE("operands on two devices are an error, never a silent copy") {
  const Tensor there(device(), OPRACK_F32, {1});
  const Tensor here(Runtime().device(), OPRACK_F32, {1});
  check_fails(
      [&] {
        runtime().call("elementwise.add", {there, here});
      },
      OPRACK_INVALID_ARGUMENT, {"y belongs to another runtime"});
  if (device().is_cpu()) return;
  check_fails(
      [&] {
        runtime().call("elementwise.add", {there, Tensor(runtime().device(), OPRACK_F32, {1})});
      },
      OPRACK_INVALID_ARGUMENT, {"elementwise.add: x is on ", "y is on cpu"});
}

TEST_CASE("a trace holds plans, launches and copies") {
  const std::string file = scratch_folder() + "/trace.json";
  check_fails([&] { runtime().stop_trace(file); }, OPRACK_INVALID_ARGUMENT, {"no trace"});
  runtime().start_trace();
  const Placed x(Array(OPRACK_F32, {123}));
  runtime().call("elementwise.mul", {x, x});
  check_fails([&] { runtime().stop_trace("/no/such/folder/trace.json"); }, OPRACK_IO_ERROR,
              {"/no/such/folder"});
  runtime().stop_trace(file);

  std::string text;
  std::getline(std::ifstream(file), text);
  for (const char* part :
       {R"("traceEvents":[)", R"("cat":"plan")", R"("cat":"launch")", R"("cat":"copy")",
        R"("name":"elementwise.mul")", R"("dropped_spans":0)"}) {
    CHECK_MESSAGE(text.find(part) != std::string::npos, std::string(part));
  }
  CHECK((text.find("thread_name") != std::string::npos) == !device().is_cpu());

  const Runtime fresh;
  fresh.start_trace();
  CHECK_NOTHROW(fresh.device(device().name()));
}

}  // namespace
}  // namespace oprack::test
