// Checks complex arithmetic against its stated error bounds and the special values of C99 Annex G.
#include <array>

#include "sdk/samples.hpp"

namespace oprack::test {
namespace {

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

TEST_CASE_TEMPLATE("the modulus keeps its bound", T, f32, f64) {
  for (const Points& points : {finite_points(format_of<T>), special_points()}) {
    check_pairs<T>("abs", 1.5, points, points, [](Point z, Point, Point got, Point& want) {
      want = std::abs(z);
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
  check_rows<T>("conj", {{P(1, -2), P(), P(1, 2)}});
}

// pow magnifies its intermediate rounding errors, so the bound grows with the condition number.
TEST_CASE_TEMPLATE("complex pow keeps its bound", T, f32, f64) {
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
}

}  // namespace
}  // namespace oprack::test
