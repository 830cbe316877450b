// Holds the complex functions to their stated bounds and to the special values of C99 Annex G.
#include <array>
#include <complex>

#include "sdk/reference.hpp"

namespace oprack::test {
namespace {

using Point = std::complex<Exact>;
using Points = std::vector<Point>;

template <class T>
Point exact(complex<T> z) {
  return {z.re, z.im};
}

template <class T>
std::vector<complex<T>> stored(const Points& points) {
  std::vector<complex<T>> out;
  for (const Point z : points) out.push_back({static_cast<T>(z.real()), static_cast<T>(z.imag())});
  return out;
}

bool is_finite(Point z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// The larger error of the two parts, in units of the last place of the larger finite part.
Exact error_of(Format format, Point got, Point want) {
  const auto finite_size = [](Exact x) { return std::isfinite(x) ? std::abs(x) : 0; };
  const Exact size = std::max(finite_size(want.real()), finite_size(want.imag()));
  return std::max(format.error(got.real(), want.real(), size),
                  format.error(got.imag(), want.imag(), size));
}

Points finite_points(Format format) {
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

#define FROM_LIBRARY(name, bound)                               \
  {                                                             \
#name, bound, [](Point z) -> Point { return std::name(z); } \
  }

const struct {
  const char* name;
  double bound;
  Point (*reference)(Point);
} functions[] = {
    FROM_LIBRARY(abs, 1.5), FROM_LIBRARY(conj, 0), FROM_LIBRARY(sqrt, 3),  FROM_LIBRARY(exp, 6),
    FROM_LIBRARY(log, 4),   FROM_LIBRARY(sin, 8),  FROM_LIBRARY(cos, 8),   FROM_LIBRARY(tan, 10),
    FROM_LIBRARY(sinh, 8),  FROM_LIBRARY(cosh, 8), FROM_LIBRARY(tanh, 10), FROM_LIBRARY(asin, 8),
    FROM_LIBRARY(acos, 8),  FROM_LIBRARY(atan, 6),
};

// Checks `error(x, y, got)` against the bound for each pair.
template <class T, class Error>
void check_pairs(const char* name, double bound, const Points& x, const Points& y, Error error) {
  const auto xs = stored<T>(x);
  const auto ys = stored<T>(y);
  const auto out = evaluate(name, xs, ys);
  Worst worst;
  for (std::size_t i = 0; i < out.size(); ++i) {
    Point want;
    const Exact size = error(exact(xs[i]), exact(ys[i]), exact(out[i]), want);
    worst.note(size, {xs[i].re, xs[i].im, ys[i].re, ys[i].im}, {out[i].re, out[i].im},
               {want.real(), want.imag()});
  }
  worst.check(name, bound);
}

TEST_CASE_TEMPLATE("complex functions keep their bounds", T, f32, f64) {
  const Points points = finite_points(format_of<T>);
  for (const auto& function : functions) {
    check_pairs<T>(function.name, function.bound, points, points,
                   [&](Point z, Point, Point got, Point& want) {
                     want = function.reference(z);
                     return error_of(format_of<T>, got, want);
                   });
  }
}

TEST_CASE_TEMPLATE("complex functions give C99's special values", T, f32, f64) {
  Points points;
  const Values parts = {0.0L, -0.0L, 0.5L, -0.5L, 1, -1, 2, -2, 30, -30, inf, -inf, nan};
  for (const Exact x : parts) {
    for (const Exact y : parts) points.emplace_back(x, y);
  }
  for (const auto& function : functions) {
    check_pairs<T>(function.name, function.bound, points, points,
                   [&](Point z, Point, Point got, Point& want) {
                     want = function.reference(z);
                     // C99 leaves many signs open where an input is NaN, or an angle infinite.
                     const bool open = std::isnan(z.real()) || std::isnan(z.imag()) ||
                                       std::isnan(want.real()) || std::isnan(want.imag()) ||
                                       (std::isinf(z.real()) && std::isinf(z.imag()));
                     const auto match = [&](Exact part, Exact wanted) {
                       if (std::signbit(part) == std::signbit(wanted)) return part;
                       return open && (wanted == 0 || std::isinf(wanted)) ? -part : nan;
                     };
                     got = {match(got.real(), want.real()), match(got.imag(), want.imag())};
                     return error_of(format_of<T>, got, want);
                   });
  }
}

TEST_CASE_TEMPLATE("complex division neither overflows nor underflows on the way", T, f32, f64) {
  Points x = finite_points(format_of<T>);
  Points y = x;
  Draws draws;
  for (Point& divisor : y) divisor = x[draws.bits() % x.size()];
  for (std::size_t i = 0; i < x.size(); i += 4) y[i] = {x[i].imag() / 3, x[i].real()};
  const auto error = [](Point a, Point b, Point got, Point& want) {
    want = a / b;
    return std::abs(want) < format_of<T>.largest() ? error_of(format_of<T>, got, want) : 0;
  };
  check_pairs<T>("div", 5, x, y, error);
  check_pairs<T>("rcp", 3, x, x,
                 [&](Point z, Point, Point got, Point& want) { return error(1, z, got, want); });
}

// Checks results that must be exact. Each row is x, y and the result.
template <class T>
void check_rows(const char* name, std::initializer_list<std::array<Point, 3>> rows) {
  for (const auto& row : rows) {
    check_pairs<T>(name, 0, {row[0]}, {row[1]}, [&](Point, Point, Point got, Point& want) {
      want = row[2];
      return error_of(format_of<T>, got, want);
    });
  }
}

TEST_CASE_TEMPLATE("complex arithmetic is exact on small and special values", T, f32, f64) {
  using P = Point;
  check_rows<T>("add", {{P(1, 2), P(3, 4), P(4, 6)}});
  check_rows<T>("sub", {{P(1, 2), P(3, 5), P(-2, -3)}});
  check_rows<T>("mul", {{P(1, 2), P(3, 4), P(-5, 10)}});
  check_rows<T>("fma", {{P(1, 2), P(3, 4), P(-4, 12)}});
  check_rows<T>("neg", {{P(1, -2), P(), P(-1, 2)}});
  check_rows<T>("div", {{P(6, 9), P(3, 0), P(2, 3)},
                        {P(1, -2), P(0, 0), P(inf, -inf)},
                        {P(0, 0), P(0, 0), P(nan, nan)},
                        {P(1, 2), P(inf, 1), P(0, 0)},
                        {P(1, 2), P(inf, -inf), P(0, 0)}});
  check_rows<T>("pow", {{P(1, 1), P(2, 0), P(0, 2)},
                        {P(1, 2), P(5, 0), P(41, -38)},
                        {P(1, 1), P(-2, 0), P(0, -0.5)},
                        {P(nan, inf), P(0, 0), P(1, 0)},
                        {P(inf, 1), P(1, 0), P(inf, 1)},
                        {P(0, 0), P(0, 0), P(1, 0)},
                        {P(0, 0), P(0.5, 1), P(0, 0)},
                        {P(0, 0), P(-1, 0), P(nan, nan)}});
  check_rows<T>("sigmoid", {{P(inf, 1), P(), P(1, 0)}, {P(-inf, 1), P(), P(0, 0)}});
}

// These two magnify the rounding of their own steps, so the bound grows with the condition number.
TEST_CASE_TEMPLATE("complex pow and sigmoid keep their bounds", T, f32, f64) {
  Points x;
  Points y;
  Draws draws;
  for (int i = 0; i < draw_count(); ++i) {
    x.push_back({draws.scaled(-3, 3), draws.scaled(-3, 3)});
    y.push_back({draws.between(-8, 8), draws.between(-4, 4)});
    if (i % 3 == 0) y.back() = std::rint(y.back().real());
  }
  check_pairs<T>("pow", 6, x, y, [](Point a, Point b, Point got, Point& want) {
    want = std::pow(a, b);
    return error_of(format_of<T>, got, want) / (1 + std::abs(b) + std::abs(b * std::log(a)));
  });
  check_pairs<T>("sigmoid", 6, x, x, [](Point z, Point, Point got, Point& want) {
    want = 1.0L / (1.0L + std::exp(-z));
    return error_of(format_of<T>, got, want) / (1 + std::abs(want));
  });
}

}  // namespace
}  // namespace oprack::test
