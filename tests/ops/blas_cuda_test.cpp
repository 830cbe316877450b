// The blas pack at the sizes where its CUDA kernels change course, and on several streams at once.
#include <cstdlib>
#include <thread>

#include "ops/blas_gemm_check.hpp"

namespace oprack::test {
namespace {

// Read before the runtime exists, so that other devices count these tests as skipped.
bool is_other_device() {
  const char* name = std::getenv("OPRACK_TEST_DEVICE");
  return !name || !std::string_view(name).starts_with("cuda");
}

// Noise, and a peak of 2 in each row at a column that jumps about; so singular values lie in about
// [1, 3]. n must be no multiple of 7.
Array scattered_peaks(Dtype dtype, int64_t count, int64_t n) {
  const double noise = 0.5 / std::sqrt(n);
  Array a = uniform_array(dtype, {count, n, n}, n, -noise, noise);
  for (int64_t row = 0; row < count * n; ++row) a.set(row * n + (7 * row + row / n) % n, 2);
  return a;
}

// Checks a x p = p, to n roundoffs times the condition number, where the elements of p are 1 in
// size.
void check_by_probe(const Array& a, const Array& x, int64_t index) {
  const int64_t n = a.shape().back();
  Matrix probe(n, 1);
  for (int64_t i = 0; i < n; ++i) probe[i][0] = std::polar(1.0, 1.0 * i * i);
  const Matrix back = product(Matrix(a, index), product(Matrix(x, index), probe));
  check_close(Array(OPRACK_C128, {n}, back.values), probe.values, 0, 3 * n * epsilon_of(a.dtype()));
}

// The last of the matrices loses a column, which puts its first zero pivot there.
void check_inverses_and_info(Dtype dtype, int64_t count, int64_t n, Order order,
                             uint64_t workspace_limit = OPRACK_NO_WORKSPACE_LIMIT) {
  CAPTURE(n);
  Array a = scattered_peaks(dtype, count, n);
  for (int64_t row = 0; row < n; ++row) a.set(((count - 1) * n + row) * n + n - 3, 0);
  const Placed in(a, order), info(OPRACK_I32, {count});
  const Plan plan(
      Operation(runtime(), "blas.inverse_ex", {in.tensor()}, {in.tensor(), info.tensor()}),
      device(), {.workspace_limit = workspace_limit});
  plan.execute({in.tensor().data()}, {in.tensor().data(), info.tensor().data()});

  std::vector<Number> want_info(count);
  want_info.back() = static_cast<double>(n - 2);
  check_close(info.read(), want_info);
  const Array x = in.read();
  for (int64_t index = 0; index < count - 1; ++index) check_by_probe(a, x, index);
}

TEST_SUITE("cuda" * doctest::skip(is_other_device())) {
  TEST_CASE("cuda inverse: the largest matrices in registers, and the smallest in blocks") {
    for (const Dtype dtype : {OPRACK_F32, OPRACK_F64, OPRACK_C64, OPRACK_C128}) {
      for (const int64_t n : {96, 97, 128, 129}) {
        check_inverses_and_info(dtype, 2, n, n % 2 ? Order::column_major : Order::row_major);
      }
    }
  }

  TEST_CASE("cuda inverse: a small workspace takes the batch in rounds, and none is refused") {
    check_inverses_and_info(OPRACK_C64, 5, 131, Order::backwards, 600'000);
    check_fails([] { check_inverses_and_info(OPRACK_C64, 1, 131, Order::row_major, 0); },
                OPRACK_UNSUPPORTED, {"blas.inverse_ex", "workspace"});
  }

  TEST_CASE("cuda gemm: results that rest on numbers too small for f16 are right") {
    // Row 3 of a is tiny but for a first element, which meets a 0 in b. One such result in a tile
    // is mended alone, and many are mended together.
    for (const int64_t zeros_in_b : {1, 70}) {
      GemmCase given{OPRACK_C64, 70, 70, 600, 'N', 'N', 2, 0.5};
      given.in_place = true;
      const GemmCheck checker(given, [&](Array& a, Array& b) {
        for (int64_t k = 1; k < given.k; ++k) a.set(3 * given.k + k, a[3 * given.k + k] * 1e-13);
        for (int64_t j = 0; j < given.k * given.n; ++j) b.set(j, j < zeros_in_b ? 0 : b[j] * 1e13);
      });
      for_each_kernel("blas.gemm", [&](const char* kernel) { checker.call(kernel); });
    }
  }

  TEST_CASE("cuda gemm: threads launch one plan on their own streams") {
    constexpr int64_t n = 160;
    const Placed a(uniform_array(OPRACK_C32, {n, n}, 1)), b(uniform_array(OPRACK_C32, {n, n}, 2));
    const Plan plan(Operation(runtime(), "blas.gemm", {a.tensor(), b.tensor()}), device());
    const auto execute = [&](const Placed& out, int alpha, const Stream* stream) {
      const Scalar scalars[] = {{1.0 * alpha, 0, 0}, {}};
      plan.execute({a.tensor().data(), b.tensor().data()}, {out.tensor().data()},
                   {.scalars = scalars, .stream = stream});
    };
    std::vector<Placed> outs;
    std::vector<std::thread> threads;
    outs.reserve(4);
    threads.reserve(4);
    for (int i = 0; i < 4; ++i) outs.emplace_back(OPRACK_C32, Shape{n, n});
    device().synchronize();
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        const Stream stream(device());
        for (int repeat = 0; repeat < 10; ++repeat) execute(outs[i], i + 1, &stream);
        stream.synchronize();
      });
    }
    for (std::thread& thread : threads) thread.join();
    for (int i = 0; i < 4; ++i) {
      const Placed alone(OPRACK_C32, {n, n});
      execute(alone, i + 1, nullptr);
      CHECK(outs[i].read().has_same_bits(alone.read()));
    }
  }
}

TEST_SUITE("large" * doctest::skip(is_other_device())) {
  TEST_CASE("cuda inverse: every height of panel") {
    for (const Dtype dtype : {OPRACK_F32, OPRACK_F64, OPRACK_C64, OPRACK_C128}) {
      for (const int64_t n : {512, 601, 1101, 2050}) {
        check_inverses_and_info(dtype, 2, n, Order::row_major);
      }
    }
    check_inverses_and_info(OPRACK_F32, 2, 4101, Order::row_major);
  }

  TEST_CASE("cuda gemm: more matrices or rows than a grid has blocks") {
    for (const Dtype dtype : {OPRACK_F16, OPRACK_C64}) {
      const GemmCheck many({.dtype = dtype, .m = 9, .n = 9, .k = 5, .batches = {{{70'000}, {}}}});
      const GemmCheck tall({.dtype = dtype, .m = 1'100'000, .n = 2, .k = 5});
      for_each_kernel("blas.gemm", [&](const char* kernel) {
        many.call(kernel);
        tall.call(kernel);
      });
    }
  }

  TEST_CASE("cuda gemm: batch axes that do not merge, with large matrices") {
    for (const Order order : {Order::row_major, Order::shifted, Order::backwards}) {
      for (const Dtype dtype : {OPRACK_F16, OPRACK_C32}) {
        GemmCase given{dtype, 192, 200, 176, 'N', 'C', 2, 0.5};
        given.batches = {{{2, 1}, {3}, {}}};
        given.orders.fill(order);
        const GemmCheck checker(given);
        checker.call();
        checker.execute({});
      }
    }
  }
}

}  // namespace
}  // namespace oprack::test
