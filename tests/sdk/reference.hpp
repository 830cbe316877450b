// A model of each element type in long double, and inputs that cover its whole range.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "sdk/kernels.hpp"
#include "support/slow.hpp"

namespace oprack::test {

// This type holds every value of every real element type, and has at least 11 more bits than f64.
using Exact = long double;
using Values = std::vector<Exact>;

inline constexpr Exact inf = HUGE_VALL;
inline constexpr Exact nan = NAN;

// A binary floating-point format.
struct Format {
  int digits;
  int max_exponent;

  Exact ulp(Exact x) const {
    const int exponent = x == 0 ? 1 - max_exponent : std::max(std::ilogb(x), 1 - max_exponent);
    return std::ldexp(1.0L, exponent + 1 - digits);
  }
  Exact overflow() const { return std::ldexp(2.0L, max_exponent); }
  Exact largest() const { return overflow() - ulp(overflow() / 2); }
  Exact round(Exact x) const {
    if (!std::isfinite(x)) return x;
    const Exact step = ulp(x);
    const Exact rounded = std::rint(x / step) * step;
    return std::abs(rounded) < overflow() ? rounded : x * inf;
  }
  // |got - want| in units of the last place of `size`. Overflow counts as the next power of two.
  Exact error(Exact got, Exact want, Exact size) const {
    if (std::isnan(got) || std::isnan(want)) return std::isnan(got) == std::isnan(want) ? 0 : inf;
    if (std::isinf(want)) return got == want ? 0 : inf;
    const Exact limit = overflow();
    const Exact gap = std::clamp(got, -limit, limit) - std::clamp(want, -limit, limit);
    return std::abs(gap) / ulp(std::min(std::abs(size), limit / 2));
  }
};

template <class T>
inline constexpr Format format_of = is_same<T, f16>    ? Format{11, 15}
                                    : is_same<T, bf16> ? Format{8, 127}
                                    : is_same<T, f32>  ? Format{24, 127}
                                                       : Format{53, 1023};

// True if the values are equal, including the sign of zero, or if both are NaN.
inline bool is_identical(Exact a, Exact b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

inline std::string show(Exact x) {
  char text[40];
  std::snprintf(text, sizeof text, "%.20Lg", x);
  return text;
}

// The SplitMix64 generator, whose output does not depend on the standard library.
class Draws {
 public:
  u64 bits() {
    u64 z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  Exact between(Exact low, Exact high) { return low + (high - low) * 0x1p-64L * bits(); }
  Exact sign() { return bits() % 2 == 0 ? 1 : -1; }
  // Returns a number of either sign, whose exponent is uniform from `low` to `high`.
  Exact scaled(int low, int high) {
    const int exponent = low + static_cast<int>(bits() % (high - low + 1));
    const Exact mantissa = between(1, 2);
    return sign() * std::ldexp(mantissa, exponent);
  }
  Exact anywhere(Format format) {
    return scaled(2 - format.max_exponent - format.digits, format.max_exponent);
  }

 private:
  u64 state_ = 0;
};

// The number of random inputs of each kind that a test uses.
inline int draw_count() { return wants_slow_tests() ? 50000 : 2000; }

inline Values special_values(Format format) {
  Values values = {nan};
  for (const Exact x :
       {0.0L, format.ulp(0), std::ldexp(2.0L, -format.max_exponent), 0.5L, 1 - format.ulp(0.5),
        1.0L, 1 + format.ulp(1), 2.0L, 3.0L, 2 / format.ulp(1) - 1, format.largest(), inf}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

// Applies a function to the pairs, and checks that no result depends on its lane or neighbours.
template <class Stored>
std::vector<Stored> evaluate(const char* name, const std::vector<Stored>& x,
                             const std::vector<Stored>& y) {
  std::vector<Stored> out(x.size());
  REQUIRE(apply(name, x.data(), y.data(), out.data(), x.size()));
  int moved = 0;
  for (std::size_t i = 0; i < x.size(); i += 3) {
    const std::vector<Stored> xs(16, x[i]);
    const std::vector<Stored> ys(16, y[i]);
    Stored alone[16];
    apply(name, xs.data(), ys.data(), alone, 16);
    const auto a = element_cast<c128>(alone[0]);
    const auto b = element_cast<c128>(out[i]);
    moved += !is_identical(a.re, b.re) || !is_identical(a.im, b.im);
  }
  CHECK_MESSAGE(moved == 0, std::string(name), " depends on other lanes");
  return out;
}

// Tracks the largest error and the inputs that caused it.
struct Worst {
  Exact error = 0;
  std::string where;

  void note(Exact candidate, std::initializer_list<Exact> inputs, std::initializer_list<Exact> got,
            std::initializer_list<Exact> want) {
    if (candidate <= error) return;
    error = std::isnan(candidate) ? inf : candidate;
    where = "at" + join(inputs) + " got" + join(got) + " want" + join(want);
  }
  void check(const std::string& what, double bound) const {
    CHECK_MESSAGE(error <= bound, what, " ", where);
  }

 private:
  static std::string join(std::initializer_list<Exact> values) {
    std::string text;
    for (const Exact x : values) text += " " + show(x);
    return text;
  }
};

}  // namespace oprack::test
