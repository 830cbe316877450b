// Holds the real math functions to their stated bounds and to C99's special values.
#include "sdk/reference.hpp"

namespace oprack::test {
namespace {

using Reference = Exact (*)(Exact, Exact);

struct Pairs {
  Values x;
  Values y;

  void add(Exact a, Exact b = 0) {
    x.push_back(a);
    y.push_back(b);
  }
};

template <class T>
std::vector<T> stored(const Values& values) {
  std::vector<T> out;
  for (const Exact x : values) out.push_back(element_cast<T>(static_cast<f64>(x)));
  return out;
}

template <class T>
void check_bound(const char* name, double bound, Reference reference, const Pairs& inputs) {
  const std::vector<T> xs = stored<T>(inputs.x);
  const std::vector<T> ys = stored<T>(inputs.y);
  const std::vector<T> out = evaluate(name, xs, ys);
  Worst worst;
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Exact x = widen(xs[i]);
    const Exact y = widen(ys[i]);
    const Exact got = widen(out[i]);
    const Exact want = reference(x, y);
    const bool wrong_sign = !std::isnan(want) && std::signbit(got) != std::signbit(want);
    const bool missed_zero = want == 0 && got != 0;
    const Exact error = wrong_sign || missed_zero ? inf : format_of<T>.error(got, want, want);
    worst.note(error, {x, y}, {got}, {want});
  }
  worst.check(name, bound);
}

Pairs single_inputs(Format format) {
  Pairs inputs;
  Draws draws;
  for (const Exact x : special_values(format)) inputs.add(x);
  const Exact overflow = std::log(format.overflow());
  for (int i = 0; i < draw_count(); ++i) {
    inputs.add(draws.anywhere(format));
    inputs.add(draws.scaled(-30, 32));
    inputs.add(draws.between(-1.2, 1.2));
    inputs.add(draws.between(-6, 6));
    inputs.add(draws.between(-40, 40));
    inputs.add(draws.between(-overflow - 50, overflow + 2));
    inputs.add(draws.sign() * (1 + draws.scaled(-format.digits, -2)));
    inputs.add(draws.sign() * (overflow + draws.scaled(-20, 0)));
    inputs.add(std::rint(draws.scaled(0, format.digits - 8)) * std::acos(0.0L));
  }
  return inputs;
}

Pairs paired_inputs(Format format) {
  Pairs inputs;
  Draws draws;
  const Values specials = special_values(format);
  for (const Exact x : specials) {
    for (const Exact y : specials) inputs.add(x, y);
  }
  for (int i = 0; i < draw_count(); ++i) {
    const Exact x = format.round(draws.anywhere(format));
    inputs.add(x, draws.anywhere(format));
    inputs.add(x, x * draws.scaled(-4, 4));
    inputs.add(draws.between(-4, 4), draws.between(-4, 4));
    inputs.add(draws.between(-4, 4), std::rint(draws.between(-40, 40)));
    // Powers that span the whole range, from bases near 1 and far from it.
    const Exact near_one = 1 + draws.scaled(1 - format.digits, -2);
    for (const Exact base : {std::abs(x), format.round(near_one), draws.between(0.5, 2)}) {
      const Exact exponent =
          draws.between(-format.max_exponent - format.digits, format.max_exponent + 2);
      inputs.add(base, exponent / std::log2(base));
    }
  }
  return inputs;
}

Exact reference_pow(Exact x, Exact y) { return std::pow(x, y); }

// The limit at -inf is -0.
Exact gated(Exact x, Exact gate) { return x == -inf ? -0.0L : x * gate; }

// erfc's argument is rounded, and erfc magnifies that by x^2: a first-order term takes it back.
Exact reference_gelu(Exact x, Exact /*unused*/) {
  const Exact root = std::sqrt(0.5L);
  const Exact root_low = std::fma(-root, root, 0.5L) / (2 * root);
  const Exact t = -x * root;
  if (!(std::abs(x) < 50)) return gated(x, std::erfc(t) / 2);
  const Exact t_low = std::fma(-x, root, -t) - x * root_low;
  return x * (std::erfc(t) / 2 - t_low * std::exp(-t * t) / std::sqrt(std::acos(-1.0L)));
}

#define FROM_LIBRARY(name, bound)                             \
  {                                                           \
#name, bound, [](Exact x, Exact) { return std::name(x); } \
  }

const struct {
  const char* name;
  double bound;
  Reference reference;
} unary_functions[] = {
    FROM_LIBRARY(floor, 0),
    FROM_LIBRARY(ceil, 0),
    FROM_LIBRARY(abs, 0),
    FROM_LIBRARY(sqrt, 0.5),
    FROM_LIBRARY(exp, 1.5),
    FROM_LIBRARY(expm1, 2.5),
    FROM_LIBRARY(log, 1.5),
    FROM_LIBRARY(log1p, 2),
    FROM_LIBRARY(sinh, 2),
    FROM_LIBRARY(cosh, 2),
    FROM_LIBRARY(tanh, 3),
    FROM_LIBRARY(sin, 2),
    FROM_LIBRARY(cos, 2),
    FROM_LIBRARY(tan, 4),
    FROM_LIBRARY(asin, 3),
    FROM_LIBRARY(acos, 2),
    FROM_LIBRARY(atan, 2.5),
    {"rcp", 0.5, [](Exact x, Exact) { return 1 / x; }},
    {"relu", 0, [](Exact x, Exact) { return x < 0 ? 0 : x; }},
    {"sigmoid", 3, [](Exact x, Exact) { return 1 / (1 + std::exp(-x)); }},
    {"silu", 4, [](Exact x, Exact) { return gated(x, 1 / (1 + std::exp(-x))); }},
    {"gelu", 4, reference_gelu},
};

TEST_CASE_TEMPLATE("functions of one operand keep their bounds", T, f32, f64) {
  const Pairs inputs = single_inputs(format_of<T>);
  for (const auto& function : unary_functions) {
    check_bound<T>(function.name, function.bound, function.reference, inputs);
  }
}

TEST_CASE_TEMPLATE("functions of two operands keep their bounds", T, f32, f64) {
  const Pairs inputs = paired_inputs(format_of<T>);
  check_bound<T>("pow", 1.5, reference_pow, inputs);
  check_bound<T>(
      "atan2", 3, [](Exact y, Exact x) { return std::atan2(y, x); }, inputs);
  check_bound<T>(
      "hypot", 1.5, [](Exact x, Exact y) { return std::hypot(x, y); }, inputs);
}

TEST_CASE_TEMPLATE("pow for half precision keeps its bound", T, f16, bf16) {
  check_bound<T>("pow", 0.51, reference_pow, paired_inputs(format_of<T>));
}

TEST_CASE_TEMPLATE("representable powers are exact", T, f16, bf16, f32, f64) {
  constexpr Format format = format_of<T>;
  Pairs inputs;
  Draws draws;
  for (int i = 0; i < 10 * draw_count(); ++i) {
    const int n = 1 + static_cast<int>(draws.bits() % (i % 2 == 0 ? 4 : 33));
    const Exact whole = std::floor(draws.between(1, std::exp2(Exact{1} * format.digits / n)));
    const int shift = static_cast<int>(draws.between(-1, 1) * format.max_exponent / n);
    const Exact base = draws.sign() * std::ldexp(whole, shift - std::ilogb(whole));
    const Exact power = std::pow(base, n);
    if (format.round(base) == base && format.round(power) == power) inputs.add(base, n);
  }
  for (int n = 2 - format.max_exponent - format.digits; n <= format.max_exponent; ++n) {
    inputs.add(-2, n);
  }
  check_bound<T>("pow", 0, reference_pow, inputs);
}

}  // namespace
}  // namespace oprack::test
