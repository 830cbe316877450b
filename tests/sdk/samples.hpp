// Generates real and complex inputs over a function's whole domain, and measures errors.
#pragma once

#include <complex>

#include "sdk/reference.hpp"

namespace oprack::test {

struct Pairs {
  Values x;
  Values y;

  void add(Exact a, Exact b = 0) {
    x.push_back(a);
    y.push_back(b);
  }
};

// Returns the error in ULPs. A zero must be exact, and the sign must be right.
inline Exact error_of(Format format, Exact got, Exact want) {
  const bool wrong_sign = !std::isnan(want) && std::signbit(got) != std::signbit(want);
  const bool missed_zero = want == 0 && got != 0;
  return wrong_sign || missed_zero ? inf : format.error(got, want, want);
}

// The next two functions draw `count` inputs of each kind.
inline Pairs single_inputs(Format format, int count) {
  Pairs inputs;
  Draws draws;
  for (const Exact x : special_values(format)) inputs.add(x);
  const Exact overflow = std::log(format.overflow());
  for (int i = 0; i < count; ++i) {
    inputs.add(draws.anywhere(format));
    inputs.add(draws.scaled(-30, 32));
    inputs.add(draws.between(-1.2, 1.2));
    inputs.add(draws.between(-6, 6));
    inputs.add(draws.between(-40, 40));
    inputs.add(draws.between(-overflow - 50, overflow + 2));
    inputs.add(draws.sign() * (1 + draws.scaled(-format.digits, -2)));
    inputs.add(draws.sign() * (overflow + draws.scaled(-20, 0)));
    inputs.add(std::rint(draws.scaled(0, format.digits - 8)) * std::acos(0.0L));
    inputs.add(draws.sign() * (format.max_exponent + draws.between(-2, format.digits + 1)));
  }
  return inputs;
}

inline Pairs paired_inputs(Format format, int count) {
  Pairs inputs;
  Draws draws;
  const Values specials = special_values(format);
  for (const Exact x : specials) {
    for (const Exact y : specials) inputs.add(x, y);
  }
  for (int i = 0; i < count; ++i) {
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

using Point = std::complex<Exact>;
using Points = std::vector<Point>;

inline bool is_finite(Point z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// The larger error of the two parts, in units of the last place of the larger finite part.
inline Exact error_of(Format format, Point got, Point want) {
  const auto finite_size = [](Exact x) { return std::isfinite(x) ? std::abs(x) : 0; };
  const Exact size = std::max(finite_size(want.real()), finite_size(want.imag()));
  return std::max(format.error(got.real(), want.real(), size),
                  format.error(got.imag(), want.imag(), size));
}

inline Points finite_points(Format format) {
  Points points;
  Draws draws;
  for (const Exact x : special_values(format)) {
    for (const Exact y : special_values(format)) {
      if (is_finite({x, y})) points.emplace_back(x, y);
    }
  }
  const Exact overflow = std::log(format.overflow());
  points.emplace_back(2.03L * overflow, format.ulp(0));
  for (int i = 0; i < draw_count() / 4; ++i) {
    const Point beside_one = {draws.sign() * (1 + draws.scaled(-30, -2)), draws.scaled(-30, -2)};
    const Point near_overflow = {draws.sign() * (overflow + draws.between(-2, 2)),
                                 draws.between(-4, 4)};
    points.insert(points.end(), {{draws.anywhere(format), draws.anywhere(format)},
                                 {draws.scaled(-30, 30), draws.scaled(-30, 30)},
                                 {draws.between(-4, 4), draws.between(-4, 4)},
                                 {draws.between(-30, 30), draws.between(-30, 30)},
                                 std::polar(1 + draws.scaled(-20, -2), draws.between(-4, 4)),
                                 beside_one,
                                 beside_one * Point(0, 1),
                                 near_overflow,
                                 near_overflow * Point(0, 1)});
  }
  return points;
}

inline Points special_points() {
  Points points;
  const Values parts = {0.0L, -0.0L, 0.5L, -0.5L, 1, -1, 2, -2, 30, -30, inf, -inf, nan};
  for (const Exact x : parts) {
    for (const Exact y : parts) points.emplace_back(x, y);
  }
  return points;
}

}  // namespace oprack::test
