// A kernel that finds its arguments by name and works row by row, as the core runs it.
#include "core/test_packs.hpp"

namespace oprack::test {
namespace {

TEST_CASE("a kernel finds its operands and scalars by name, and visits each row once") {
  const Runtime owner = probe_runtime({.num_threads = 3});
  for (const int64_t rows : {1, 5000}) {
    constexpr int64_t length = 64;
    std::vector<float> values(rows * length);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 1000);
    const Tensor x = floats(owner, values).reshape({length, rows}).permute({1, 0});
    const auto results = owner.call_all("probe.reverse", {Tensor(), x}, {{"gain", 2}});

    int wrong = 0;
    for (int64_t row = 0; row < rows; ++row) {
      float sum = 0;
      for (int64_t i = 0; i < length; ++i) {
        const float element = values[i * rows + row];
        sum += element;
        wrong += results[1].data<float>()[row * length + length - 1 - i] != 2 * element;
      }
      wrong += results[0].data<float>()[row] != sum;
    }
    CHECK(wrong == 0);
  }
  const Tensor doubles(owner.device(), OPRACK_F64, {2});
  check_fails(
      [&] {
        owner.call_all("probe.reverse", {Tensor(), doubles});
      },
      OPRACK_UNSUPPORTED, {"it takes x as f32 only"});
}

TEST_CASE("only the output that `in_place` names may overwrite the input") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, {1, 2, 3});
  owner.call_all("probe.reverse", {Tensor(), x}, {}, {.out = {Tensor(), x}});
  check_close(read(x), {3, 2, 1});

  const Tensor other = floats(owner, {0, 0, 0});
  check_fails(
      [&] {
        owner.call_all("probe.reverse", {other, x}, {}, {.out = {Tensor(), other}});
      },
      OPRACK_INVALID_ARGUMENT, {"y overlaps unused"});
  const Tensor first = x.slice(0, 0, 1).reshape({});
  check_fails(
      [&] {
        owner.call_all("probe.reverse", {Tensor(), x}, {}, {.out = {first}});
      },
      OPRACK_INVALID_ARGUMENT, {"sums overlaps x"});
}

TEST_CASE("reading an argument that has no value is an error") {
  const Runtime owner = probe_runtime();
  const Tensor x = floats(owner, {1});
  const auto refuses = [&](const char* mistake, std::string_view phrase) {
    const Attribute attributes[] = {{"mistake", mistake}};
    check_fails(
        [&] {
          owner.call_all("probe.reverse", {Tensor(), x}, attributes);
        },
        OPRACK_PACK_ERROR, {"probe.reverse", phrase});
  };
  refuses("position", "reads input 0, which has no value");
  refuses("past the end", "reads input 2, which has no value");
  refuses("absent", "reads input unused, which has no value");
  refuses("misspelt", "reads input z, which has no value");
  refuses("scalar", "reads attribute gain, which has no value");
  refuses("not a scalar", "reads mistake at launch");
}

}  // namespace
}  // namespace oprack::test
