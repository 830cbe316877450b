// The function is evaluated at 0, at half the step and at the whole step, on both sides.
//
// For a smooth function the two central differences nearly agree, and the second difference is
// proportional to the square of the step. Truncation, noise and any kink break one rule or the
// other, so the amounts by which they are broken bound the error.
#include "judge/slopes.hpp"

#include <cmath>

namespace oprack::runner {

InnerProduct inner_product(const Numbers& weights, const Numbers& values) {
  InnerProduct product;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0.0) continue;
    product.value += weights[i].real() * values[i].real() + weights[i].imag() * values[i].imag();
    product.magnitude += std::abs(weights[i]) * std::abs(values[i]);
  }
  return product;
}

Slopes::Slopes(const std::function<Numbers(double t)>& function, double step, double epsilon) {
  constexpr double margin = 4;
  const Numbers centre = function(0);
  const Numbers far[] = {function(-step), function(step)};
  const Numbers near[] = {function(-step / 2), function(step / 2)};
  for (size_t i = 0; i < centre.size(); ++i) {
    const Number coarse = (far[1][i] - far[0][i]) / (2 * step);
    const Number fine = (near[1][i] - near[0][i]) / step;
    const Number coarse_bend = far[1][i] + far[0][i] - 2.0 * centre[i];
    const Number fine_bend = near[1][i] + near[0][i] - 2.0 * centre[i];
    const double error =
        std::abs(coarse - fine) +
        (std::abs(coarse_bend - 4.0 * fine_bend) + epsilon * std::abs(centre[i])) / step;
    values_.push_back((4.0 * fine - coarse) / 3.0);  // Richardson extrapolation
    errors_.push_back(std::isfinite(error) ? margin * error : INFINITY);
  }
}

double Slopes::error(const Numbers& weights) const {
  double sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] != 0.0) sum += std::abs(weights[i]) * errors_[i];
  }
  return sum;
}

}  // namespace oprack::runner
