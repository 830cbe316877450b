// Test data: plain arrays on the host, and their guarded copies on the device under test.
#pragma once

#include <complex>
#include <vector>

#include "oprack/sdk/dtype.hpp"
#include "support/harness.hpp"

namespace oprack::test {

using Number = std::complex<double>;
using Shape = std::vector<int64_t>;

// Row-major values of one dtype.
class Array {
 public:
  // No values give zeros, and a single value fills the array. Values are rounded to the dtype.
  Array(Dtype dtype, Shape shape, const std::vector<Number>& values = {});

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return std::ssize(bytes_) / sdk::size_of(dtype_); }
  Number operator[](int64_t index) const;
  void set(int64_t index, Number value);
  std::vector<Number> values() const;

  // Raw access, for exact bits and for integers above 2^53.
  template <class T>
  T* data() {
    return reinterpret_cast<T*>(bytes_.data());
  }
  template <class T>
  const T* data() const {
    return reinterpret_cast<const T*>(bytes_.data());
  }
  bool has_same_bits(const Array& other) const { return bytes_ == other.bytes_; }

 private:
  Dtype dtype_;
  Shape shape_;
  std::vector<char> bytes_;
};

// Real and imaginary parts are independent. The values do not depend on the standard library.
Array uniform_array(Dtype dtype, const Shape& shape, uint64_t seed, double low = -1,
                    double high = 1);
Array normal_array(Dtype dtype, const Shape& shape, uint64_t seed);

enum class Order {
  row_major,
  column_major,  // the last two axes are swapped, as in a batch of BLAS matrices
  fortran,       // all axes are reversed
  shifted,       // row-major, one element off any vector alignment
  padded,        // row-major, with a gap after each row
  gapped,        // every second element
  backwards      // negative strides
};
inline constexpr Order all_orders[] = {Order::row_major, Order::column_major, Order::fortran,
                                       Order::shifted,   Order::padded,       Order::gapped,
                                       Order::backwards};

// A tensor on the device under test, surrounded by guard bytes.
class Placed {
 public:
  explicit Placed(const Array& values, Order order = Order::row_major);
  // Makes an output, filled with bytes that read as NaN so that an unwritten element is caught.
  Placed(Dtype dtype, const Shape& shape, Order order = Order::row_major);

  const Tensor& tensor() const { return tensor_; }
  operator const Tensor&() const { return tensor_; }
  // Waits and copies the values back. The test fails if any byte outside them has changed.
  Array read() const;

 private:
  void place(Dtype dtype, const Shape& shape, Order order, const Array* values);

  Tensor buffer_;
  Tensor tensor_;
};

// Waits and copies the values back.
Array read(const Tensor& tensor);

// The distance from 1 to the next number of the dtype; 0 for integers.
double epsilon_of(Dtype dtype);

// Checks |got - want| <= atol + rtol |want| for each element, and names the first that fails.
// NaN matches only NaN, and an infinity matches only the same infinity.
bool check_close(const Array& got, const std::vector<Number>& want, double rtol = 0,
                 double atol = 0);

}  // namespace oprack::test
