// Tensors from text: literals, generators and random values.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "oprack/internal/hash.hpp"
#include "support/arrays.hpp"

using namespace oprack;
using namespace oprack::test;
using namespace std::string_literals;

namespace {

Array parsed(const std::string& text, const ParseOptions& options = {}) {
  return read(parse_tensor(device(), text, options));
}

void check_parses(const std::string& text, Dtype dtype, const Shape& shape,
                  const std::vector<Number>& values) {
  INFO(text);
  const Array got = parsed(text);
  CHECK(got.dtype() == dtype);
  CHECK(got.shape() == shape);
  check_close(got, values);
}

void check_refused(const std::string& text, std::string_view phrase) {
  INFO(text.substr(0, 80));
  check_fails([&] { parsed(text); }, OPRACK_INVALID_ARGUMENT, {phrase});
}

uint64_t hash_of(const Array& array) {
  return oprack::internal::stable_hash(
      {array.data<char>(), static_cast<size_t>(array.size() * sdk::size_of(array.dtype()))});
}

}  // namespace

TEST_CASE("numbers and nested lists") {
  check_parses("2", OPRACK_F32, {}, {2});
  check_parses("-1,+2.5,1e3", OPRACK_F32, {3}, {-1, 2.5, 1000});
  check_parses("inf,-inf,nan:f16", OPRACK_F16, {3}, {INFINITY, -INFINITY, NAN});
  check_parses(" [ [1, 2],\n [3, 4], ] ", OPRACK_F32, {2, 2}, {1, 2, 3, 4});
  check_parses("[1,2],[3,4]:int8", OPRACK_I8, {2, 2}, {1, 2, 3, 4});
  check_parses("7,", OPRACK_F32, {1}, {7});
  check_parses("[[],[]]", OPRACK_F32, {2, 0}, {});
  check_parses("1+2j,3,-1j", OPRACK_C64, {3}, {{1, 2}, 3, {0, -1}});
  check_parses("true,False,1:bool", OPRACK_BOOL, {3}, {1, 0, 1});
  check_parses("1e3,2.0:u16", OPRACK_U16, {2}, {1000, 2});
  check_parses("0.1:f64", OPRACK_F64, {}, {0.1});
  CHECK(std::signbit(parsed("-0")[0].real()));
}

TEST_CASE("lists as Python and NumPy print them") {
  for (const char* text :
       {"1 2 3", "(1,2,3)", "(1, 2, 3,)", "[1. 2. 3.]", "1\n2\n3\n", "[1 2\n 3]"}) {
    check_parses(text, OPRACK_F32, {3}, {1, 2, 3});
  }
  check_parses("((1, 2), (3, 4)):i8", OPRACK_I8, {2, 2}, {1, 2, 3, 4});
  check_parses("[[ 1 -2]\n [-3  4]]", OPRACK_F32, {2, 2}, {1, -2, -3, 4});
  check_parses("(2)", OPRACK_F32, {}, {2});
  check_parses("(2,)", OPRACK_F32, {1}, {2});
  check_parses("1 + 2j", OPRACK_C64, {}, {{1, 2}});
  check_parses("1 2j", OPRACK_C64, {2}, {1, {0, 2}});
  check_parses("[1. +2.j 3.-14.j]", OPRACK_C64, {2}, {{1, 2}, {3, -14}});
  check_parses("[(1+2j), (3-4j)]", OPRACK_C64, {2}, {{1, 2}, {3, -4}});
  for (const char* ambiguous : {"1,5 2,5", "1 2, 3 4", "1 2\n3 4"})
    check_refused(ambiguous, "mixes separators");
  check_refused("(1,2]", "wanted ',' or ')'");
  check_fails([] { parsed("2024 capture"); }, OPRACK_IO_ERROR, {"No such file"});
}

TEST_CASE("a float becomes an integer or a bool only if the literal names that dtype") {
  for (const Dtype dtype : {OPRACK_I32, OPRACK_U8, OPRACK_BOOL}) {
    for (const char* text : {"1.0", "1e0", "0,1.", "1+0j"}) {
      check_fails([&] { parsed(text, {.literal_dtype = dtype}); }, OPRACK_INVALID_ARGUMENT,
                  {"a float never becomes"});
    }
    check_close(parsed("1,true,(0)", {.literal_dtype = dtype}), {1, 1, 0});
  }
}

TEST_CASE("a literal takes the given dtype unless it names its own") {
  CHECK(parsed("1,2", {.literal_dtype = OPRACK_C32}).dtype() == OPRACK_C32);
  CHECK(parsed("1,2:u8", {.literal_dtype = OPRACK_C32}).dtype() == OPRACK_U8);
  CHECK(literal_dtype("1,2") == OPRACK_F32);
  CHECK(literal_dtype("[1,0j]") == OPRACK_C64);
  for (const char* text : {"1,2:f32", "a.npy", "randn:f32:2", "1.dat:f32:2", "info"}) {
    CHECK_FALSE(literal_dtype(text).has_value());
  }
}

TEST_CASE("64-bit integers are exact") {
  const Array signed_values =
      parsed("9223372036854775807,-9223372036854775808,9007199254740993:i64");
  CHECK(signed_values.data<int64_t>()[0] == INT64_MAX);
  CHECK(signed_values.data<int64_t>()[1] == INT64_MIN);
  CHECK(signed_values.data<int64_t>()[2] == 9007199254740993);
  CHECK(*parsed("(-9007199254740993):i64").data<int64_t>() == -9007199254740993);
  CHECK(*parsed("18446744073709551615:u64").data<uint64_t>() == UINT64_MAX);
  const Array drawn = parsed("rand:u64:50:low=18446744073709551615:high=18446744073709551616");
  CHECK(std::count(drawn.data<uint64_t>(), drawn.data<uint64_t>() + 50, UINT64_MAX) == 50);
}

TEST_CASE("a number that does not fit its dtype is an error") {
  for (const char* text :
       {"256:u8", "-1:u32", "1.5:i32", "nan:i8", "inf:i64", "2:bool", "9223372036854775808:i64",
        "-9223372036854775809:i64", "18446744073709551616:u64", "1j:f64", "65520:f16", "1e39",
        "1e5j:c32", "zeros:u8:2x2:diag=-1"}) {
    check_refused(text, "does not fit");
  }
  check_parses("65519:f16", OPRACK_F16, {}, {65504});
}

TEST_CASE("malformed text is an error that says what is wrong") {
  check_refused("", "empty");
  check_refused("1,,2", "wanted a number");
  check_refused("1,two", "'two' is not a number");
  check_refused("1e400", "outside the range of f64");
  check_refused("[1,2", "wanted ',' or ']', found the end");
  check_refused("[1]]", "found ']'");
  check_refused("[[1,2],[3]]", "ragged");
  check_refused("[1,[2]]", "ragged");
  check_refused("randn:f32", "needs a dtype and a shape");
  check_refused("randn:f32:3x", "'3x' is not a shape");
  check_refused("randn:f32:-3", "negative");
  check_refused("zeros:f32:4294967296x4294967296", "too large");
  check_refused("rand:f32:3:hihg=2", "did you mean high?");
  check_refused("rand:f32:3:low", "needs '='");
  check_refused("rand:f32:3:low=0:low=0", "twice");
  check_refused("rand:f32:3:low=2", "low must be below high");
  check_refused("rand:f16:3:high=1e6", "finite in f16");
  check_refused("rand:f16:3:low=1.0001:high=1.0002", "has no values");
  check_refused("rand:i8:3:low=-300:high=300", "range of i8");
  check_refused("ones:f32:3:low=1", "rand and randn");
  check_refused("randn:f32:3:diag=5", "two axes");
  check_refused("randn:f32:3:order=K", "C or F");
  check_fails([] { parsed("rnadn:f32:3"); }, OPRACK_IO_ERROR, {"did you mean randn?"});
  CHECK(std::string(error_of([] { parsed("randn:f33:3"); }).what()).find("f33") !=
        std::string::npos);
}

TEST_CASE("constant generators, in every dtype") {
  for (const auto& [dtype, name, long_name] : sdk::named_dtypes) {
    check_parses("zeros:"s + name + ":scalar", dtype, {}, {0});
    check_parses("ones:"s + long_name + ":7", dtype, {7}, {1, 1, 1, 1, 1, 1, 1});
    check_parses("eye:"s + name + ":2", dtype, {2, 2}, {1, 0, 0, 1});
    check_parses("eye:"s + name + ":2x0x3", dtype, {2, 0, 3}, {});
  }
  check_parses("eye:c64:2x2x3:diag=1+2j", OPRACK_C64, {2, 2, 3},
               {{2, 2}, 0, 0, 0, {2, 2}, 0, {2, 2}, 0, 0, 0, {2, 2}, 0});
  check_parses("ones:i32:3x2:diag=5:order=F", OPRACK_I32, {3, 2}, {6, 1, 1, 6, 1, 1});
}

TEST_CASE("order=F changes the strides and not the values") {
  const Tensor fortran = parse_tensor(device(), "randn:f32:2x3x4:order=F");
  CHECK(std::ranges::equal(fortran.strides(), Shape{1, 2, 6}));
  CHECK(read(fortran).has_same_bits(parsed("randn:f32:2x3x4")));
}

TEST_CASE("a seed fixes the draw, on every platform") {
  CHECK(hash_of(parsed("randn:f64:100000")) == 17941884366135333067U);
  CHECK(hash_of(parsed("rand:c128:1000:low=-0.3:high=7", {.seed = 1})) == 6202721035216899537U);
  CHECK(hash_of(parsed("rand:i16:1000:low=-300:high=300", {.seed = 2, .sequence = 3})) ==
        18050468805255189660U);

  const Array first = parsed("randn:f32:100", {.seed = 5});
  CHECK(first.has_same_bits(read(normal(device(), OPRACK_F32, {100}, 5))));
  CHECK_FALSE(first.has_same_bits(parsed("randn:f32:100", {.seed = 6})));
  CHECK_FALSE(first.has_same_bits(parsed("randn:f32:100", {.seed = 5, .sequence = 1})));
}

TEST_CASE("uniform values fill their range and stay inside it, in every dtype") {
  for (const sdk::NamedDtype& named : sdk::named_dtypes) {
    INFO(named.name);
    const double low = named.dtype == OPRACK_BOOL ? 0 : 3;
    const double high = named.dtype == OPRACK_BOOL ? 2 : 7;
    const Array drawn = read(uniform(device(), named.dtype, {4000}, 1, low, high));
    std::vector<int> counts(static_cast<size_t>(high - low));
    for (const Number value : drawn.values()) {
      const double part = sdk::is_complex_dtype(named.dtype) ? value.imag() : value.real();
      REQUIRE((part >= low && part < high));
      ++counts[static_cast<size_t>(part - low)];
    }
    const double expected = 4000 / (high - low);
    for (const int count : counts) CHECK(std::abs(count - expected) < 5 * std::sqrt(expected));
  }
}

TEST_CASE("normal values follow the normal curve in each part, into its tails") {
  constexpr int count = 500'000;
  const std::vector<Number> drawn = parsed("randn:c64:" + std::to_string(count)).values();
  for (const double cut : {-4.0, -3.0, -1.5, -0.1, 0.0, 0.5, 1.0, 2.0, 3.7}) {
    const double share = std::erfc(-cut / std::numbers::sqrt2) / 2;
    const double five_sigma = 5 * std::sqrt(count * share * (1 - share));
    const auto real = std::ranges::count_if(drawn, [&](Number z) { return z.real() < cut; });
    const auto imag = std::ranges::count_if(drawn, [&](Number z) { return z.imag() < cut; });
    CHECK(std::abs(real - count * share) < five_sigma);
    CHECK(std::abs(imag - count * share) < five_sigma);
  }
  double correlation = 0;
  for (const Number z : drawn) correlation += z.real() * z.imag();
  CHECK(std::abs(correlation) < 5 * std::sqrt(count));
}

TEST_CASE("normal values in other dtypes are roundings of one draw") {
  const std::vector<Number> exact = parsed("randn:f64:200").values();
  check_close(parsed("randn:bf16:200"), exact, epsilon_of(OPRACK_BF16) / 2);
  check_close(parsed("randn:i8:200"), exact, 0, 0.5);
  const Array signs = parsed("randn:bool:200");
  const Array clipped = parsed("randn:f64:200:low=-1:high=0.5");
  for (int i = 0; i < 200; ++i) {
    CHECK(signs[i].real() == (exact[i].real() > 0));
    CHECK(clipped[i].real() == std::clamp(exact[i].real(), -1.0, 0.5));
  }
}
