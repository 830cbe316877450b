// Estimates a directional derivative by central differences, with a bound on its error.
#pragma once

#include <functional>

#include "judge/host_values.hpp"

namespace oprack::runner {

using Numbers = std::vector<Number>;

// The real inner product, in which a complex number counts as two real ones.
struct InnerProduct {
  double value = 0;
  double magnitude = 0;  // the sum of the terms' magnitudes
};

// A term whose weight is 0 counts as 0, even if its other factor is not finite.
InnerProduct inner_product(const Numbers& weights, const Numbers& values);

// The slope at t = 0 of each element of a function of t.
class Slopes {
 public:
  // `epsilon` is the relative precision of the function's values.
  Slopes(const std::function<Numbers(double t)>& function, double step, double epsilon);

  const Numbers& values() const { return values_; }
  // A bound on the error of inner_product(weights, values()). It is large, or infinite, if a
  // weighted element is near a kink, a jump, a pole or the edge of its domain.
  double error(const Numbers& weights) const;

 private:
  Numbers values_;
  std::vector<double> errors_;
};

}  // namespace oprack::runner
