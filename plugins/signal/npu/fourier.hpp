// The complex Fourier transform of any length, from CANN's elementwise operators.
#pragma once

#include "common/roots.hpp"
#include "common/steps.hpp"
#include "oprack/sdk/ascend.hpp"

namespace oprack::signal {

using namespace sdk::ascend;

// A power of two uses Stockham's algorithm, whose stages are whole-array operations. Any other
// length uses Bluestein's algorithm, which turns the transform into a convolution of a power-of-two
// length.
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

  // The number of rows in the matrix that `operator()` takes.
  int64_t padded_length() const { return padded_; }

  // Transforms the columns of a packed matrix, and overwrites it. Rows past the length must be 0.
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
    // Conjugating the input and the output turns a forward FFT into an inverse one.
    conjugate(queue, spectrum, spectrum);
    const Array out = slice(stockham(queue, spectrum), 0, 0, length_);
    conjugate(queue, out, out);
    multiply(queue, out, out, ends);
    return out;
  }

 private:
  int64_t roots() const { return sdk::ceil_div(padded_, 2); }

  // The table holds half the roots of unity of the padded length. For Bluestein's algorithm the
  // chirp follows, with its negative indices wrapped round.
  template <class T>
  std::shared_ptr<void> upload(const sdk::Host& host, bool is_inverse) const {
    const Roots unity(padded_, is_inverse);
    std::vector<sdk::complex<T>> values(roots() + (padded_ == length_ ? 0 : padded_));
    for (int64_t k = 0; k < roots(); ++k) values[k] = unity.at<T>(k);
    if (padded_ != length_) {
      const auto chirp = chirp_of<T>(length_, is_inverse);
      for (int64_t k = 0; k < length_; ++k) {
        values[roots() + k] = values[roots() + (padded_ - k) % padded_] = chirp[k];
      }
    }
    return host.allocate(values.size() * sizeof(values[0]), values.data());
  }

  // Views part of the table as a column.
  Array table(int64_t first, int64_t count, int64_t step = 1) const {
    Array column = array_at(table_.get(), sdk::packed_layout(dtype_, {{count, 1}}));
    column.advance(first);
    column.strides[0] = step;
    return column;
  }

  // Each stage combines pairs of transforms of length `done`, which are interleaved in the rows.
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
