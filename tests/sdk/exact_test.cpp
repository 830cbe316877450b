// Tests the operations of vec<T> that have exact results: integers, comparisons, rounding, casts.
#include <cstring>

#include "sdk/reference.hpp"

namespace oprack::test {
namespace {

__extension__ using Wide = __int128;

// One of the stored types, described at run time.
struct Type {
  enum Kind { truth, integer, floating } kind;
  int parts;
  int part_size;
  Exact least;
  Exact greatest;
  Format format;
  Exact (*read)(const char*);
  void (*write)(char*, Exact);

  // Applies the rules of a cast to a real number, or to one part of a complex number.
  Exact cast(Exact x, Kind from) const {
    if (kind == truth) return x != 0;
    if (kind == floating) return format.round(x);
    if (from == floating) return std::isnan(x) ? 0 : std::clamp(std::trunc(x), least, greatest) + 0;
    const auto low = static_cast<Wide>(least);
    return low + ((static_cast<Wide>(x) - low) & (static_cast<Wide>(greatest) - low));
  }
};

template <class Stored, class T = real_t<Stored>>
Type describe() {
  Type type = {is_bool<T>    ? Type::truth
               : is_float<T> ? Type::floating
                             : Type::integer,
               is_complex<Stored> ? 2 : 1,
               sizeof(T),
               0,
               1,
               format_of<T>,
               [](const char* from) -> Exact {
                 T x;
                 std::memcpy(&x, from, sizeof x);
                 return widen(x);
               },
               [](char* to, Exact value) {
                 const T x = narrow<T>(static_cast<compute_t<T>>(value));
                 std::memcpy(to, &x, sizeof x);
               }};
  if constexpr (is_integer<T>) {
    type.least = lowest<T>;
    type.greatest = highest<T>;
  }
  return type;
}

template <class... Stored>
std::vector<Type> describe_all() {
  return {describe<Stored>()...};
}

// The limits of every type, each format's rounding ties, and the ties' neighbours in other formats.
Values awkward_values() {
  Values values = {nan, inf, 0, 0.4L, 65504, 65519.999999L, 65520, 1e300L, 1e-300L};
  for (const int exponent : {-150, -134, -133, -25, -24, -15, 0,  6,  7,  8,  14,
                             15,   16,   24,   30,  31,  32,  53, 62, 63, 64, 127}) {
    const Exact power = std::ldexp(1.0L, exponent);
    values.insert(values.end(), {power, power - 1});
    for (const Exact tie : {0.5L, 0x1p-8L, 0x3p-8L, 0x1p-11L, 0x3p-11L, 0x1p-24L, 0x1p-53L}) {
      for (const Exact nudge :
           {0.0L, 0x1p-23L, 0x1p-30L, -0x1p-30L, 0x1p-52L, 0x1p-62L, -0x1p-62L}) {
        values.push_back(power * (1 + tie + nudge));
      }
    }
  }
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

TEST_CASE("every cast follows the rules") {
  const std::vector<Type> types = describe_all<OPRACK_STORED_TYPES>();
  const Values values = awkward_values();
  const std::size_t count = values.size() - 1;
  for (int f = 0; f < std::ssize(types); ++f) {
    const Type& from = types[f];
    std::vector<char> input(count * from.parts * from.part_size);
    for (std::size_t i = 0; i < count * from.parts; ++i) {
      const Exact value = values[i % values.size()];
      from.write(&input[i * from.part_size], from.cast(value, Type::floating));
      if (from.kind == Type::truth) input[i] = static_cast<char>(input[i] * i);
    }
    for (int t = 0; t < std::ssize(types); ++t) {
      const Type& to = types[t];
      std::vector<char> output(count * to.parts * to.part_size + 1, 'g');
      convert_by_index(f, t, input.data(), output.data(), count);
      Worst worst;
      for (std::size_t i = 0; i < count; ++i) {
        const char* at = &input[i * from.parts * from.part_size];
        Exact parts[2] = {from.read(at), from.parts == 2 ? from.read(at + from.part_size) : 0};
        if (to.kind == Type::truth && parts[1] != 0) parts[0] = 1;
        for (int part = 0; part < to.parts; ++part) {
          const char* result = &output[(i * to.parts + part) * to.part_size];
          const Exact got = to.kind == Type::truth ? *result : to.read(result);
          const Exact want = to.cast(parts[part], from.kind);
          worst.note(!is_identical(got, want), {parts[part]}, {got}, {want});
        }
      }
      worst.check("from type " + std::to_string(f) + " to " + std::to_string(t), 0);
      CHECK(output.back() == 'g');
    }
  }
}

template <class Stored>
std::vector<boolean> test_each(const char* name, const std::vector<Stored>& x,
                               const std::vector<Stored>& y) {
  std::vector<boolean> out(x.size());
  REQUIRE(apply_test(name, x.data(), y.data(), out.data(), x.size()));
  return out;
}

TEST_CASE_TEMPLATE("every half-precision pattern widens, rounds and classifies", T, f16, bf16) {
  constexpr Format format = format_of<T>;
  constexpr int fractions = 1 << (format.digits - 1);
  std::vector<T> x(65536);
  std::vector<T> y(x.size());
  Values values(x.size());
  Draws draws;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = (bits & 0x7fff) / fractions;
    const int fraction = bits % fractions;
    Exact value = fraction * format.ulp(0);
    if (exponent > 0) value = std::ldexp(value + fractions * format.ulp(0), exponent - 1);
    if (value >= format.overflow()) value = fraction == 0 ? inf : nan;
    values[bits] = bits > 0x7fff ? -value : value;
    x[bits].bits = static_cast<u16>(bits);
    y[bits].bits = static_cast<u16>(draws.bits());
  }
  const auto products = evaluate("mul", x, y);
  const auto nans = test_each("is_nan", x, x);
  const auto infinities = test_each("is_inf", x, x);
  const auto finites = test_each("is_finite", x, x);
  Worst worst;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Exact value = values[i];
    const auto product = static_cast<f32>(value * values[y[i].bits]);
    const bool right = is_identical(to_float(x[i]), value) &&
                       is_identical(values[products[i].bits], format.round(product)) &&
                       is_identical(values[narrow<T>(product).bits], format.round(product)) &&
                       nans[i].byte == std::isnan(value) &&
                       infinities[i].byte == std::isinf(value) &&
                       finites[i].byte == std::isfinite(value);
    worst.note(!right, {value, values[y[i].bits]}, {values[products[i].bits]}, {product});
  }
  worst.check("pattern", 0);
}

const struct {
  const char* name;
  bool (*reference)(Exact, Exact);
} comparisons[] = {
    {"==", [](Exact x, Exact y) { return x == y; }},
    {"!=", [](Exact x, Exact y) { return x != y; }},
    {"<", [](Exact x, Exact y) { return x < y; }},
    {"<=", [](Exact x, Exact y) { return x <= y; }},
    {">", [](Exact x, Exact y) { return x > y; }},
    {">=", [](Exact x, Exact y) { return x >= y; }},
    {"is_nan", [](Exact x, Exact) { return std::isnan(x); }},
    {"is_inf", [](Exact x, Exact) { return std::isinf(x); }},
    {"is_finite", [](Exact x, Exact) { return std::isfinite(x); }},
};

// The Cartesian product of a list of values with itself, as the two operands of a function.
template <class T>
struct Grid {
  std::vector<T> x;
  std::vector<T> y;

  explicit Grid(const std::vector<T>& values) {
    for (const T value : values) {
      x.insert(x.end(), values.size(), value);
      y.insert(y.end(), values.begin(), values.end());
    }
  }

  template <class Out, class Reference>
  void check(const char* name, const std::vector<Out>& out, Reference reference) const {
    Worst worst;
    for (std::size_t i = 0; i < out.size(); ++i) {
      const Exact got = widen(out[i]);
      const Exact want = reference(widen(x[i]), widen(y[i]));
      const bool right = got == want || is_identical(got, want);
      worst.note(!right, {Exact(widen(x[i])), Exact(widen(y[i]))}, {got}, {want});
    }
    worst.check(name, 0);
  }
  void check(const char* name, Exact (*reference)(Exact, Exact)) const {
    check(name, evaluate(name, x, y), reference);
  }
  void check_order() const {
    for (const auto& [name, reference] : comparisons) check(name, test_each(name, x, y), reference);
    check("min", [](Exact a, Exact b) { return a < b || std::isnan(a) ? a : b; });
    check("max", [](Exact a, Exact b) { return a > b || std::isnan(a) ? a : b; });
  }
};

TEST_CASE_TEMPLATE("floats compare as IEEE 754 says, and min and max keep NaN", T, f32, f64) {
  const Values values = special_values(format_of<T>);
  Grid<T>({values.begin(), values.end()}).check_order();
}

TEST_CASE("any non-zero byte is true") {
  const Grid<boolean> grid({{0}, {1}, {2}, {128}, {255}});
  grid.check_order();
  grid.check("add", [](Exact a, Exact b) { return std::max(a, b); });
  grid.check("mul", [](Exact a, Exact b) { return a * b; });
}

// A product modulo 2^64 has the right low bits for every narrower type.
Wide product(Wide a, Wide b) { return static_cast<u64>(a) * static_cast<u64>(b); }

Wide power(Wide base, Wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  return product(power(product(base, base), exponent / 2), exponent % 2 == 0 ? 1 : base);
}

Wide floor_divide(Wide a, Wide b) { return b == 0 ? 0 : (a - (a % b + b) % b) / b; }

const struct {
  const char* name;
  Wide (*reference)(Wide, Wide);
} integer_functions[] = {
    {"add", [](Wide a, Wide b) { return a + b; }},
    {"sub", [](Wide a, Wide b) { return a - b; }},
    {"neg", [](Wide a, Wide) { return -a; }},
    {"abs", [](Wide a, Wide) { return a < 0 ? -a : a; }},
    {"relu", [](Wide a, Wide) { return a < 0 ? 0 : a; }},
    {"floor", [](Wide a, Wide) { return a; }},
    {"fma", [](Wide a, Wide b) { return product(a, b) + a; }},
    {"mul", product},
    {"div", floor_divide},
    {"pow", power},
};

TEST_CASE_TEMPLATE("integers wrap and never trap", T, u8, u16, u32, u64, i8, i16, i32, i64) {
  std::vector<T> values = {lowest<T>, lowest<T> + 1, highest<T> / 2 + 1, highest<T>};
  Draws draws;
  for (int i = -7; i <= 7; ++i) values.insert(values.end(), {T(i), T(draws.bits())});
  const Grid<T> grid(values);
  grid.check_order();
  for (const auto& function : integer_functions) {
    grid.check(function.name, evaluate(function.name, grid.x, grid.y),
               [&](Wide a, Wide b) { return static_cast<T>(function.reference(a, b)); });
  }
}

TEST_CASE_TEMPLATE("complex parts keep their places, and classify as in NumPy", T, c32, c64, c128) {
  std::vector<T> values;
  for (const f64 re : {1.0, -2.0, HUGE_VAL, f64{NAN}}) {
    for (const f64 im : {3.0, 4.0, -HUGE_VAL, f64{NAN}})
      values.push_back(element_cast<T>(c128{re, im}));
  }
  const Grid<T> grid(values);
  const auto sums = evaluate("add", grid.x, grid.y);
  const auto equal = test_each("==", grid.x, grid.y);
  const auto nans = test_each("is_nan", grid.y, grid.y);
  const auto infinities = test_each("is_inf", grid.y, grid.y);
  const auto finites = test_each("is_finite", grid.y, grid.y);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const auto x = widen(grid.x[i]);
    const auto y = widen(grid.y[i]);
    CHECK(is_identical(widen(sums[i]).re, x.re + y.re));
    CHECK(is_identical(widen(sums[i]).im, x.im + y.im));
    CHECK(equal[i].byte == (x.re == y.re && x.im == y.im));
    CHECK(nans[i].byte == (std::isnan(y.re) || std::isnan(y.im)));
    CHECK(infinities[i].byte == (std::isinf(y.re) || std::isinf(y.im)));
    CHECK(finites[i].byte == (std::isfinite(y.re) && std::isfinite(y.im)));
  }
}

}  // namespace
}  // namespace oprack::test
