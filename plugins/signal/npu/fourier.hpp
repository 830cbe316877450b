// The complex Fourier transform of any length, from CANN's elementwise operators.
#pragma once

#include <complex>
#include <numbers>

#include "common/steps.hpp"
#include "oprack/sdk/ascend.hpp"

namespace oprack::signal {

using namespace sdk::ascend;

// Stockham's algorithm for a power of two. Bluestein's turns any other length into a convolution
// with a chirp, of a length that is such a power.
class Fourier {
 public:
  Fourier(const sdk::Host& host, oprack_dtype dtype, int64_t length, bool is_inverse)
      : dtype_(dtype),
        length_(length),
        padded_(static_cast<int64_t>(std::has_single_bit<uint64_t>(length)
                                         ? length
                                         : std::bit_ceil<uint64_t>(2 * length - 1))) {
    // The stages of one line go back and forth between two arrays.
    check_fits(host, static_cast<double>(2 * padded_ * sdk::size_of(dtype)));
    table_ =
        dtype == OPRACK_C64 ? upload<float>(host, is_inverse) : upload<double>(host, is_inverse);
  }

  // The rows of the array that `operator()` takes.
  int64_t padded_length() const { return padded_; }

  // Transforms the columns of a packed matrix, which is 0 past the length and is overwritten.
  Array operator()(Queue& queue, const Array& x) const {
    if (padded_ == length_) return stockham(queue, x);
    const Array chirp = table(roots(), padded_);
    const Array ends = slice(chirp, 0, 0, length_);
    const Array head = slice(x, 0, 0, length_);
    const Array response = stockham(queue, conjugated(queue, chirp));
    scale(queue, response, response, number(1 / static_cast<double>(padded_)));
    multiply(queue, head, head, ends);
    const Array spectrum = stockham(queue, x);
    multiply(queue, spectrum, spectrum, response);
    // Conjugation on both sides reverses the direction.
    conjugate(queue, spectrum, spectrum);
    const Array out = slice(stockham(queue, spectrum), 0, 0, length_);
    conjugate(queue, out, out);
    multiply(queue, out, out, ends);
    return out;
  }

 private:
  int64_t roots() const { return sdk::ceil_div(padded_, 2); }

  // Half the roots of unity of the padded length; then, if there is padding, the chirp around 0.
  template <class T>
  std::shared_ptr<void> upload(const sdk::Host& host, bool is_inverse) const {
    const auto root = [is_inverse](int64_t k, int64_t n) {
      const long double turn = (is_inverse ? 2 : -2) * std::numbers::pi_v<long double>;
      return std::complex<T>(std::polar(1.0L, turn * k / n));
    };
    std::vector<std::complex<T>> values(roots() + (padded_ == length_ ? 0 : padded_));
    for (int64_t k = 0; k < roots(); ++k) values[k] = root(k, padded_);
    for (int64_t k = 0, square = 0; padded_ != length_ && k < length_; ++k) {
      values[roots() + k] = values[roots() + (padded_ - k) % padded_] = root(square, 2 * length_);
      square = (square + 2 * k + 1) % (2 * length_);
    }
    return host.allocate(values.size() * sizeof(values[0]), values.data());
  }

  // A column of the table's values.
  Array table(int64_t first, int64_t count, int64_t step = 1) const {
    Array column = array_at(table_.get(), sdk::packed_layout(dtype_, {{count, 1}}));
    column.advance(first);
    column.strides[0] = step;
    return column;
  }

  // Each stage joins pairs of transforms of length `done`, which are interleaved in the rows.
  Array stockham(Queue& queue, const Array& x) const {
    Array from = x;
    Array to = queue.temporary(x);
    for (int64_t done = 1; done < padded_; done *= 2) {
      const Queue::Scope scope(queue);
      const int64_t width = x.count() / (2 * done);
      const Array halves = reshaped(from, {done, 2 * width});
      const Array even = slice(halves, 1, 0, width);
      Array odd = slice(halves, 1, width, width);
      if (done > 1) odd = product_of(queue, odd, table(0, done, padded_ / (2 * done)));
      const Array joined = reshaped(to, {2 * done, width});
      add(queue, slice(joined, 0, 0, done), even, odd);
      subtract(queue, slice(joined, 0, done, done), even, odd);
      std::swap(from, to);
    }
    return from;
  }

  oprack_dtype dtype_;
  int64_t length_;
  int64_t padded_;
  std::shared_ptr<void> table_;
};

}  // namespace oprack::signal
