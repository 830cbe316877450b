// The windows of every device. Planning computes the first half of a window on the host, in double
// precision, so the bits are the same everywhere. A launch copies that half, and then its mirror
// image.
#include <cmath>
#include <cstring>
#include <numbers>

#include "common/pipeline.hpp"

namespace oprack::signal {
namespace {

class Window : public Pipeline {
 protected:
  // `shape` takes a position that runs from 0 at the edge of the window to 1/2 in the middle.
  Window(const sdk::Request& request, const std::function<double(double)>& shape) {
    const sdk::Layout& out = request.output();
    check_fits(request.host(), 2 * bytes_of(out));
    const int64_t n = out.shape[0];
    const int64_t span = request.integer("periodic") != 0 ? n : n - 1;
    const int64_t half = span / 2 + 1;
    std::vector<char> bytes(half * sdk::size_of(out.dtype));
    sdk::with_element_type<sdk::f16, sdk::bf16, float, double>(out.dtype, [&]<class T>(T) {
      for (int64_t k = 0; k < half; ++k) {
        const auto value = sdk::element_cast<T>(
            n == 1 ? 1 : shape(static_cast<double>(k) / static_cast<double>(span)));
        std::memcpy(&bytes[k * sizeof(T)], &value, sizeof(T));
      }
    });
    const Place table = add_table(request.host(), bytes.data(), bytes.size());

    Copy copy{sdk::packed_layout(out.dtype, {&half, 1}), out};
    copy.to.shape[0] = half;
    add(plan_copy(request, copy), table, Place::output());
    if (half == n) return;
    copy.from.shape[0] = copy.to.shape[0] = n - half;
    copy.from.strides[0] = -1;
    add(plan_copy(request, copy), table.advanced(span - half, out.dtype),
        Place::output().advanced(half * out.strides[0], out.dtype));
  }
};

// Returns I0(x) / exp(x) for x >= 0. The quotient cannot overflow.
double scaled_bessel_i0(double x) {
  // Past 25, the terms of the asymptotic series fall below epsilon before they start to grow.
  const bool is_large = x > 25;
  double sum = 1;
  double term = 1;
  for (int k = 1; term > 0x1p-54 * sum; ++k) {
    term *= is_large ? (2 * k - 1) * (2 * k - 1) / (8 * k * x) : x * x / (4 * k * k);
    sum += term;
  }
  return is_large ? sum / std::sqrt(2 * std::numbers::pi) / std::sqrt(x) : sum * std::exp(-x);
}

double hann_shape(double position) {
  const double sine = std::sin(std::numbers::pi * position);
  return sine * sine;
}

auto kaiser_shape(double beta) {
  return [beta, peak = scaled_bessel_i0(beta)](double position) {
    const double x = beta * (2 * std::sqrt(position * (1 - position)));
    return scaled_bessel_i0(x) / peak * std::exp(x - beta);
  };
}

struct Hann : Window {
  explicit Hann(const sdk::Request& request) : Window(request, hann_shape) {}
};

struct Kaiser : Window {
  explicit Kaiser(const sdk::Request& request)
      : Window(request, kaiser_shape(std::abs(request.number("beta").real))) {}
};

}  // namespace

OPRACK_KERNEL(Hann, .op = "signal.hann");
OPRACK_KERNEL(Kaiser, .op = "signal.kaiser");

}  // namespace oprack::signal
