// What the SDK derives from a formula, seen through a pack that is built as a third party's is.
#include <cstdlib>
#include <filesystem>

#include "support/arrays.hpp"

namespace oprack::test {
namespace {

// Runs before the harness makes its runtime.
const int finds_the_pack = setenv(
    "OPRACK_PACK_PATH",
    std::filesystem::read_symlink("/proc/self/exe").replace_filename("formula_packs").c_str(), 1);

Tensor tensor(Dtype dtype, const std::vector<Number>& values) {
  const Array array(dtype, {std::ssize(values)}, values);
  return Placed(array).tensor().to(device());
}

TEST_CASE("one formula serves every dtype that it lists") {
  REQUIRE(finds_the_pack == 0);
  for (const Dtype dtype : {OPRACK_F16, OPRACK_BF16, OPRACK_F32, OPRACK_F64}) {
    const Array x = uniform_array(dtype, {7, 43}, 1, 1, 9);
    std::vector<Number> want = x.values();
    for (Number& value : want) value /= 1 + std::abs(value);
    const Placed in_place(x, Order::padded);
    runtime().call("mypack.softsign", {in_place}, {}, {.out = {in_place}});
    // Two roundings, and two more in the reference.
    check_close(in_place.read(), want, 2 * epsilon_of(dtype));
  }
}

TEST_CASE("a formula's schema holds its help and refuses other dtypes") {
  const oprack_schema& schema = runtime().schema("mypack.softsign");
  CHECK(std::string(schema.summary) == "x / (1 + |x|)");
  REQUIRE(schema.input_count == 1);
  CHECK(std::string(schema.inputs[0]->help) == "the values to squash");
  check_fails([] { runtime().call("mypack.softsign", {tensor(OPRACK_I32, {1})}); },
              OPRACK_INVALID_DTYPE, {"mypack.softsign", "i32"});
}

TEST_CASE("a formula's scalars have defaults and keep all 64 bits") {
  const Tensor x = tensor(OPRACK_I64, {1, -1});
  const int64_t weight = (int64_t{1} << 60) + 1;
  const Array got = read(runtime().call("mypack.blend", {x, x, x}, {{"weight", weight}}));
  CHECK(got.data<int64_t>()[0] == weight + 11);
  CHECK(got.data<int64_t>()[1] == -weight + 11);
  check_fails(
      [&] {
        runtime().call("mypack.blend", {x, x, x});
      },
      OPRACK_INVALID_ARGUMENT, {"weight"});
}

TEST_CASE("a formula takes real beside complex inputs, and broadcasts them") {
  const Tensor x = tensor(OPRACK_F32, {1, 2});
  const Tensor y = tensor(OPRACK_C64, {{0, 1}});
  const Tensor got =
      runtime().call("mypack.blend", {x, y, x}, {{"weight", Number(2, 3)}, {"offset", 0}});
  CHECK(got.dtype() == OPRACK_C64);
  check_close(read(got), {{2, 4}, {4, 8}});
}

TEST_CASE("a formula's result sets the output's dtype") {
  const Tensor truths =
      runtime().call("mypack.exceeds", {tensor(OPRACK_F16, {0, 1, 2})}, {{"limit", 0.9999}});
  CHECK(truths.dtype() == OPRACK_BOOL);
  check_close(read(truths), {0, 1, 1});

  const Tensor lengths = runtime().call("mypack.magnitude", {tensor(OPRACK_C32, {{3, -4}})});
  CHECK(lengths.dtype() == OPRACK_F16);
  check_close(read(lengths), {5});
}

TEST_CASE("a formula may learn how its inputs are stored") {
  check_close(read(runtime().call("mypack.add_size", {tensor(OPRACK_BF16, {1})})), {3});
  check_close(read(runtime().call("mypack.add_size", {tensor(OPRACK_F32, {1})})), {5});
  check_close(read(runtime().call("mypack.is_odd", {tensor(OPRACK_F16, {1, 1 + 0x1p-10})})),
              {0, 1});
}

}  // namespace
}  // namespace oprack::test
