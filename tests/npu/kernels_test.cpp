// Where the vendor's operators differ from oprack's, or have limits. tests/ops has all the rest.
#include "npu/emulator.hpp"
#include "support/arrays.hpp"

namespace oprack::test {
namespace {

const char* const blas_kernels[] = {"asdblas", "aclnn"};

// Checks against the same call on the CPU, whose kernels the operator suite vouches for.
void check_like_cpu(const char* op, Tensors inputs, Attributes attributes = {},
                    double tolerance = 0, const char* kernel = nullptr) {
  std::vector<Tensor> on_cpu;
  on_cpu.reserve(inputs.size());
  for (const Tensor& input : inputs) on_cpu.push_back(input.to(runtime().device("cpu")));
  check_close(read(runtime().call(op, inputs, attributes, {.kernel = kernel})),
              read(runtime().call(op, on_cpu, attributes)).values(), tolerance, tolerance);
}

// Matrices with a power of two at each (i, i + 1), cyclically, so the diagonal is 0.
Array shifts(Dtype dtype, int64_t batch, int64_t n) {
  Array a(dtype, {batch, n, n});
  for (int64_t row = 0; row < batch * n; ++row) {
    a.set(row * n + (row + 1) % n, static_cast<double>(1 << (row % 7)));
  }
  return a;
}

TEST_CASE("complex products keep f32 precision in every layout, with asdBlas or without") {
  constexpr int64_t k = 9;
  for (const char* kernel : blas_kernels) {
    for (const Order order : {Order::row_major, Order::column_major}) {
      for (const char* op : {"N", "T", "C"}) {
        const Placed a(uniform_array(OPRACK_C64, op[0] == 'N' ? Shape{5, k} : Shape{k, 5}, 1),
                       order);
        const Placed b(uniform_array(OPRACK_C64, op[0] == 'N' ? Shape{k, 7} : Shape{7, k}, 2),
                       order);
        const Placed c(uniform_array(OPRACK_C64, {5, 7}, 3), order);
        check_like_cpu("blas.gemm", {a, b, c},
                       {{"trans_a", op}, {"trans_b", op}, {"alpha", "1-1j"}, {"beta", "0.5j"}},
                       8 * k * epsilon_of(OPRACK_F32), kernel);
      }
    }
  }
}

TEST_CASE("products go past asdBlas's sizes") {
  for (const Shape& sizes : {Shape{8200, 2, 3}, Shape{3, 8200, 2}, Shape{2, 3, 8200}}) {
    const Placed a(uniform_array(OPRACK_C64, {sizes[0], sizes[2]}, 4));
    const Placed b(uniform_array(OPRACK_C64, {sizes[2], sizes[1]}, 5));
    check_like_cpu("blas.gemm", {a, b}, {},
                   4 * static_cast<double>(sizes[2]) * epsilon_of(OPRACK_F32));
  }
}

TEST_CASE("inverses pivot on both sides of asdBlas's limits") {
  const Emulator cann = Emulator::shared();
  for (const int64_t n : {2, 31, 32, 256, 257}) {
    const int64_t before = cann.calls("asdBlasCmatinvBatched");
    check_like_cpu("blas.inverse", {Placed(shifts(n == 32 ? OPRACK_C32 : OPRACK_C64, 1, n))});
    CHECK(cann.calls("asdBlasCmatinvBatched") - before == (n == 32 || n == 256 ? 1 : 0));
  }
}

TEST_CASE("a batch goes past asdBlas's limit, and its first singular matrix is named") {
  constexpr int64_t n = 32;
  Array a = shifts(OPRACK_C64, 3005, n);
  check_like_cpu("blas.inverse", {Placed(a)}, {}, 0, "asdblas");
  for (const int64_t matrix : {3001, 3003}) a.set(matrix * n * n + 1, 0);
  const Placed singular(a);
  for (const char* kernel : blas_kernels) {
    check_fails([&] { runtime().call("blas.inverse", {singular}, {}, {.kernel = kernel}); },
                OPRACK_DATA_ERROR, {"index 3001"});
  }
}

TEST_CASE("a badly scaled matrix is not taken for a singular one") {
  const Placed a(Array(OPRACK_F32, {2, 2}, {0x1p60, 0x1p61, 0x1p-60, 0x1p-58}));
  check_close(read(runtime().call("blas.inverse", {a})), {0x1p-59, -0x1p60, -0x1p-61, 0x1p59});
}

TEST_CASE("operands go past CANN's rank, and past one block") {
  for (const Dtype dtype : {OPRACK_U16, OPRACK_C32, OPRACK_C128}) {
    const Placed x(uniform_array(dtype, Shape(11, 2), 6, 0, 100), Order::fortran);
    const Placed y(uniform_array(dtype, Shape(11, 2), 7, 0, 100), Order::backwards);
    check_like_cpu("elementwise.add", {x, y});
  }
  const Placed wide(uniform_array(OPRACK_F16, {3, 700, 1001}, 8), Order::fortran);
  const Placed row(uniform_array(OPRACK_F16, {1001}, 9), Order::backwards);
  check_like_cpu("elementwise.mul", {wide, row});
}

TEST_CASE("reductions go past one block, and to the greatest rank") {
  constexpr int64_t n = (1 << 20) + 5;
  Array x = uniform_array(OPRACK_F32, {n}, 10);
  x.set(n - 2, -3);
  check_like_cpu("blas.iamax", {Placed(x)});
  const Placed cube(uniform_array(OPRACK_I32, Shape(OPRACK_MAX_RANK, 2), 11, 0, 100),
                    Order::fortran);
  check_like_cpu("elementwise.reduce", {cube});
}

TEST_CASE("a batch of factorisations goes past one block, and its first failure is named") {
  Array a(OPRACK_F32, {(1 << 19) + 3, 1, 1}, {4});
  a.set(a.size() - 2, -1);
  check_fails([&] { runtime().call("blas.cholesky", {Placed(a)}); }, OPRACK_DATA_ERROR,
              {"index 524289"});
}

TEST_CASE("the workspace does not grow with the operands") {
  const auto workspace_for = [](const char* op, int64_t count) {
    const Descriptor x(OPRACK_F32, {count});
    return Plan(Operation(runtime(), op, {x, x}), device()).workspace_bytes();
  };
  CHECK(workspace_for("math.pow", int64_t{1} << 33) == workspace_for("math.pow", 1 << 22));
  // A tree keeps one more partial sum for each level.
  CHECK(workspace_for("blas.dot", int64_t{1} << 33) < workspace_for("blas.dot", 1 << 22) + 4096);
}

TEST_CASE("two streams share a plan that has no workspace, and a launch does not wait") {
  const Emulator cann = Emulator::shared();
  const Descriptor matrix(OPRACK_F16, {2, 2});
  const Operation operation(runtime(), "elementwise.binary", {matrix, matrix}, {},
                            {{"modes", "ba,ab->ab"}, {"alpha", 2}});
  const Plan plan(operation, device(), {.workspace_limit = 0});
  CHECK(plan.workspace_bytes() == 0);
  const Placed inputs[] = {Placed(Array(OPRACK_F16, {2, 2}, {1, 2, 3, 4})),
                           Placed(Array(OPRACK_F16, {2, 2}, {10, 20, 30, 40}))};
  const Placed outputs[] = {Placed(OPRACK_F16, {2, 2}), Placed(OPRACK_F16, {2, 2})};
  const Stream streams[] = {Stream(device()), Stream(device())};
  const auto slow_calls = [&] {
    return cann.calls("aclrtMalloc") + cann.calls("aclrtSynchronizeStream") +
           cann.calls("aclrtSynchronizeEvent");
  };
  const int64_t before = slow_calls();
  for (int i = 0; i < 2; ++i) {
    const void* x = inputs[i].tensor().data();
    plan.execute({x, x}, {outputs[i].tensor().data()}, {.stream = &streams[i]});
  }
  CHECK(slow_calls() == before);
  // This runs the streams in turns, an operator at a time.
  cann.must("aclrtSynchronizeDevice");
  check_close(outputs[0].read(), {3, 8, 7, 12});
  check_close(outputs[1].read(), {30, 80, 70, 120});
}

TEST_CASE("what the NPU cannot do is an error that names a device that can") {
  const Placed a(Array(OPRACK_F64, {2, 2}, {1, 0, 0, 1}));
  check_fails(
      [&] {
        runtime().call("blas.gemm", {a, a});
      },
      OPRACK_UNSUPPORTED, {"double precision", "cpu"});
  check_fails([&] { runtime().call_all("blas.inverse_ex", {a}); }, OPRACK_UNSUPPORTED, {"cpu"});
}

TEST_CASE("another pack calls CANN's operators and launches its own binary") {
  const Runtime host({.pack_paths = {EXAMPLE_PACKS}});
  Array values(OPRACK_F32, {2, 5}, {0, 1, -1, 3, -3, 7, -7, 15, -15, 31});
  const Tensor x = Tensor::wrap(host.device(), values.data<float>(), OPRACK_F32, {2, 5});
  const Tensor columns = x.to(host.device("npu")).permute({1, 0});
  const Tensor result =
      host.call("npu_example.twice", {host.call("npu_example.softsign", {columns})});
  x.permute({1, 0}).copy_from(result);
  check_close(values, {0, 1, -1, 1.5, -1.5, 1.75, -1.75, 1.875, -1.875, 1.9375});
}

}  // namespace
}  // namespace oprack::test
