// The operators on a matrix and vectors: gemv, ger, syr and syr2.
#include "ops/blas_family.hpp"

namespace oprack::test {
namespace {

void check_gemv(Dtype dtype, int64_t count, int64_t m, int64_t n, const char* trans,
                bool shares_a = false) {
  Shape shape = *trans == 'N' ? Shape{m, n} : Shape{n, m};
  if (!shares_a) shape.insert(shape.begin(), count);
  const Array a = uniform_array(dtype, shape, 1), x = uniform_array(dtype, {count, n}, 2);
  const Array y = uniform_array(dtype, {count, m}, 3), columns = reshaped(x, {count, n, 1});
  const Number alpha = scalar_for(dtype, 0.75, -0.5), beta = scalar_for(dtype, -0.5, 0.25);
  std::vector<Number> plain, scaled;
  double error = 0;
  for (int64_t index = 0; index < count; ++index) {
    const Matrix left = matrix_of(a, index, *trans), right(columns, index);
    error = std::max(error, product_error(left, right, dtype));
    for (const Number sum : product(left, right).values) {
      scaled.push_back(alpha * sum + beta * y[std::ssize(plain)]);
      plain.push_back(sum);
    }
  }
  check_call({"blas.gemv", {a, x}, {{"trans", trans}}}, plain, 0, error);
  check_call({"blas.gemv", {a, x, y}, {{"alpha", alpha}, {"beta", beta}, {"trans", trans}}, 2},
             scaled, 0, error + 4 * epsilon_of(dtype));
}

TEST_CASE("gemv: every dtype, op and class of size") {
  for (const Dtype dtype : blas_dtypes) {
    for (const char* trans : {"N", "T", "C"}) {
      for (const int64_t n : {0, 1, 4, 9}) check_gemv(dtype, 19, 5, n, trans);
      check_gemv(dtype, 2, 0, 3, trans);
      check_gemv(dtype, 3, 1, 40, trans);
      check_gemv(dtype, 3, 37, 1, trans);
      check_gemv(dtype, 2, 45, 67, trans);
      for (const int64_t n : {0, 35}) check_gemv(dtype, 13, 22, n, trans, true);
    }
  }
}

TEST_CASE("gemv: large, long and wide matrices" * doctest::test_suite("large")) {
  for (const char* trans : {"N", "C"}) {
    check_gemv(OPRACK_C64, 1, 403, 510, trans);
    check_gemv(OPRACK_F64, 1, 3, 70'001, trans);
    check_gemv(OPRACK_F32, 2, 20'001, 5, trans);
  }
}

TEST_CASE("gemv: a zero scalar leaves its operands unread") {
  for (const Dtype dtype : blas_dtypes) {
    for (const int64_t n : {3, 40}) {
      const Array ones(dtype, {9, n}, {1}), bad(dtype, {9, n}, {poison});
      check_call({"blas.gemv", {Array(dtype, {9, n, n}, {1}), ones, bad}, {{"beta", 0}}, 2},
                 std::vector<Number>(9 * n, 1.0 * n));
      check_call({"blas.gemv",
                  {Array(dtype, {9, n, n}, {poison}), bad, ones},
                  {{"alpha", 0}, {"beta", 2}},
                  2},
                 std::vector<Number>(9 * n, 2));
    }
  }
}

TEST_CASE("gemv: an unread y whose axes do not merge") {
  const Placed a(Array(OPRACK_F32, {3, 3}, {1})), x(Array(OPRACK_F32, {2, 3, 4, 5, 6, 3}, {2}));
  const Placed reversed(Array(OPRACK_F32, {3, 6, 5, 4, 3, 2}, {poison}));
  const Tensor y = reversed.tensor().permute({5, 4, 3, 2, 1, 0});
  check_close(read(runtime().call("blas.gemv", {a, x, y}, {{"beta", 0}})),
              std::vector<Number>(2160, 6));
}

struct Update {
  std::string_view op;
  const char* uplo;  // null for ger
  bool conjugates;

  // What an element of a becomes.
  Number apply(Number a, Number alpha, const Number* x, const Number* y, int64_t i,
               int64_t j) const {
    if (uplo && (*uplo == 'L' ? j > i : j < i)) return a;
    const auto turned = [this](Number z) { return conjugates ? std::conj(z) : z; };
    a += alpha * x[i] * turned(op == "blas.syr" ? x[j] : y[j]);
    if (op == "blas.syr2") a += turned(alpha) * y[i] * turned(x[j]);
    return uplo && conjugates && i == j ? a.real() : a;
  }
};

constexpr Update updates[] = {{"blas.ger", nullptr, false}, {"blas.ger", nullptr, true},
                              {"blas.syr", "L", false},     {"blas.syr", "U", true},
                              {"blas.syr", "L", true},      {"blas.syr2", "U", false},
                              {"blas.syr2", "L", true},     {"blas.syr2", "U", true}};

BlasCall update_call(const Update& update, const Array& x, const Array& y, Number alpha) {
  BlasCall call{update.op.data(), {x}, {{"alpha", alpha}, {"conj", update.conjugates ? "1" : "0"}}};
  if (update.op != "blas.syr") call.inputs.push_back(y);
  if (update.uplo) call.attributes.emplace_back("uplo", update.uplo);
  call.overwritten = static_cast<int>(call.inputs.size());
  return call;
}

void check_update(const Update& update, Dtype dtype, int64_t count, int64_t m) {
  const int64_t n = update.uplo ? m : m / 2 + 3;
  const Array x = uniform_array(dtype, {count, m}, 1), y = uniform_array(dtype, {count, n}, 2);
  const Array a = uniform_array(dtype, {count, m, n}, 3);
  const bool is_her = update.op == "blas.syr" && update.conjugates;
  const Number alpha = scalar_for(dtype, 0.75, is_her ? 0 : -0.5);
  const std::vector<Number> xs = x.values(), ys = y.values();
  BlasCall call = update_call(update, x, y, alpha);
  for (const bool has_a : {false, true}) {
    std::vector<Number> want(a.size());
    for (int64_t at = 0; at < a.size(); ++at) {
      const int64_t index = at / (m * n);
      want[at] = update.apply(has_a ? a[at] : 0, alpha, &xs[index * m], &ys[index * n], at / n % m,
                              at % n);
    }
    if (has_a) call.inputs.push_back(a);
    check_call(call, [&](const std::vector<Array>& got) {
      check_close(got[0], want, 0, 20 * epsilon_of(dtype));  // four roundings of sums below 5
      bool is_real = true;
      for (int64_t row = 0; update.uplo && update.conjugates && row < count * m; ++row) {
        is_real &= got[0][row * n + row % n].imag() == 0;
      }
      CHECK(is_real);
    });
  }
}

TEST_CASE("ger, syr and syr2: every dtype, form and class of size") {
  for (const Dtype dtype : blas_dtypes) {
    for (const Update& update : updates) {
      for (const int64_t m : {0, 1, 4, 9}) check_update(update, dtype, 11, m);
      check_update(update, dtype, 2, 37);
    }
  }
}

TEST_CASE("ger, syr and syr2: large matrices" * doctest::test_suite("large")) {
  check_update(updates[0], OPRACK_F32, 1, 601);
  check_update(updates[2], OPRACK_F64, 1, 290);
  check_update(updates[7], OPRACK_C64, 1, 301);
}

TEST_CASE("ger, syr and syr2: what must stay as it is") {
  for (const Update& update : updates) {
    const Array bad(OPRACK_C64, {5}, {poison}), a = uniform_array(OPRACK_C64, {5, 5}, 1);
    BlasCall call = update_call(update, bad, bad, 0);
    call.inputs.push_back(a);
    check_call(call, a.values());
    if (!update.uplo) continue;
    call.attributes[0] = {"alpha", 1};
    check_call(call, [&](const std::vector<Array>& got) {
      const int64_t corner = *update.uplo == 'L' ? 4 : 20;
      CHECK(got[0][corner] == a[corner]);
      CHECK(std::isnan(got[0][24 - corner].real()));
    });
  }
}

TEST_CASE("gemv, ger and syr: bad calls") {
  const Array a(OPRACK_C64, {4, 3}), three(OPRACK_C64, {3}), four(OPRACK_C64, {4});
  check_refused({"blas.gemv", {a, four}}, OPRACK_INVALID_ARGUMENT,
                {"a is 4x3", "x must have length 3", "did you mean trans=T?"});
  check_refused({"blas.gemv", {a, three, three}, {{"beta", 1}}}, OPRACK_INVALID_ARGUMENT,
                {"y must have length 4"});
  check_refused({"blas.gemv", {a, three}, {{"beta", 1}}}, OPRACK_INVALID_ARGUMENT,
                {"beta must be 0 when y is left out"});
  check_refused({"blas.ger", {three, four, a}}, OPRACK_INVALID_ARGUMENT, {"differ in m"});
  check_refused({"blas.syr", {three}, {{"alpha", Number(1, 2)}, {"conj", "true"}}},
                OPRACK_INVALID_ARGUMENT, {"blas.syr", "alpha must be real with conj"});
}

}  // namespace
}  // namespace oprack::test
