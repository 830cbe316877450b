// Checks real functions against their stated error bounds and C99's special values. Functions that
// are also operators of the math pack are tested with that pack, on every device.
#include "sdk/samples.hpp"

namespace oprack::test {
namespace {

using Reference = Exact (*)(Exact, Exact);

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
    worst.note(error_of(format_of<T>, got, want), {x, y}, {got}, {want});
  }
  worst.check(name, bound);
}

Exact reference_pow(Exact x, Exact y) { return std::pow(x, y); }

// The limit at -inf is -0.
Exact gated(Exact x, Exact gate) { return x == -inf ? -0.0L : x * gate; }

// erfc magnifies the rounding error of its argument by x^2, so a first-order term corrects it.
Exact reference_gelu(Exact x, Exact /*unused*/) {
  const Exact root = std::sqrt(0.5L);
  const Exact root_low = std::fma(-root, root, 0.5L) / (2 * root);
  const Exact t = -x * root;
  if (!(std::abs(x) < 50)) return gated(x, std::erfc(t) / 2);
  const Exact t_low = std::fma(-x, root, -t) - x * root_low;
  return x * (std::erfc(t) / 2 - t_low * std::exp(-t * t) / std::sqrt(std::acos(-1.0L)));
}

const struct {
  const char* name;
  double bound;
  Reference reference;
} unary_functions[] = {
    {"abs", 0, [](Exact x, Exact) { return std::abs(x); }},
    {"rcp", 0.5, [](Exact x, Exact) { return 1 / x; }},
    {"relu", 0, [](Exact x, Exact) { return x < 0 ? 0 : x; }},
    {"silu", 4, [](Exact x, Exact) { return gated(x, 1 / (1 + std::exp(-x))); }},
    {"gelu", 4, reference_gelu},
};

TEST_CASE_TEMPLATE("functions of one operand keep their bounds", T, f32, f64) {
  const Pairs inputs = single_inputs(format_of<T>, draw_count());
  for (const auto& function : unary_functions) {
    check_bound<T>(function.name, function.bound, function.reference, inputs);
  }
}

TEST_CASE_TEMPLATE("functions of two operands keep their bounds", T, f32, f64) {
  const Pairs inputs = paired_inputs(format_of<T>, draw_count());
  check_bound<T>("pow", 1.5, reference_pow, inputs);
  check_bound<T>(
      "hypot", 1.5, [](Exact x, Exact y) { return std::hypot(x, y); }, inputs);
}

TEST_CASE_TEMPLATE("pow for half precision keeps its bound", T, f16, bf16) {
  check_bound<T>("pow", 0.51, reference_pow, paired_inputs(format_of<T>, draw_count()));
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
