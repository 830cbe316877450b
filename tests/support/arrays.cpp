// Test data on the host and on the device under test.
#include "support/arrays.hpp"

#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "oprack/sdk/layout.hpp"

namespace oprack::test {
namespace {

constexpr char guard_byte = static_cast<char>(0xff);
constexpr int64_t guard_elements = 256;

double unit_draw(std::mt19937_64& bits) { return static_cast<double>(bits() >> 11) * 0x1p-53; }

template <class Draw>
Array drawn_array(Dtype dtype, const Shape& shape, Draw draw) {
  Array array(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    const double real = draw();
    if (dtype == OPRACK_BOOL) {
      array.set(i, std::fmod(std::floor(real * 1024), 2));
    } else {
      array.set(i, {real, sdk::is_complex_dtype(dtype) ? draw() : 0});
    }
  }
  return array;
}

Shape strides_in(Order order, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  Shape strides(rank);
  int64_t step = order == Order::gapped ? 2 : 1;
  for (int nth = 0; nth < rank; ++nth) {
    int axis = order == Order::fortran ? nth : rank - 1 - nth;
    if (order == Order::column_major && rank > 1 && nth < 2) axis = rank - 2 + nth;
    strides[axis] = order == Order::backwards ? -step : step;
    step *= std::max<int64_t>(shape[axis], 1) + (order == Order::padded && nth == 0 ? 3 : 0);
  }
  return strides;
}

bool is_close(Number got, Number want, double rtol, double atol) {
  const auto is_finite = [](Number z) {
    return std::isfinite(z.real()) && std::isfinite(z.imag());
  };
  if (is_finite(got) && is_finite(want)) {
    return got == want || std::abs(got - want) <= atol + rtol * std::abs(want);
  }
  const auto part_is_close = [&](double a, double b) {
    if (std::isfinite(a) && std::isfinite(b)) return std::abs(a - b) <= atol + rtol * std::abs(b);
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  return part_is_close(got.real(), want.real()) && part_is_close(got.imag(), want.imag());
}

}  // namespace

Array::Array(Dtype dtype, Shape shape, const std::vector<Number>& values)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(sdk::element_count(sdk::packed_layout(dtype, shape_)) * sdk::size_of(dtype)) {
  if (values.size() > 1) REQUIRE(std::ssize(values) == size());
  for (int64_t i = 0; !values.empty() && i < size(); ++i) set(i, values[values.size() > 1 ? i : 0]);
}

Number Array::operator[](int64_t index) const {
  return sdk::with_any_element_type(dtype_, [&]<class T>(T) {
    const auto wide = sdk::element_cast<sdk::c128>(data<T>()[index]);
    return Number(wide.re, wide.im);
  });
}

void Array::set(int64_t index, Number value) {
  sdk::with_any_element_type(dtype_, [&]<class T>(T) {
    data<T>()[index] = sdk::element_cast<T>(sdk::c128{value.real(), value.imag()});
  });
}

std::vector<Number> Array::values() const {
  std::vector<Number> all(size());
  for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = (*this)[i];
  return all;
}

Array uniform_array(Dtype dtype, const Shape& shape, uint64_t seed, double low, double high) {
  std::mt19937_64 bits(seed);
  return drawn_array(dtype, shape, [&] { return low + (high - low) * unit_draw(bits); });
}

Array normal_array(Dtype dtype, const Shape& shape, uint64_t seed) {
  std::mt19937_64 bits(seed);
  std::optional<double> spare;
  return drawn_array(dtype, shape, [&] {
    if (const auto kept = std::exchange(spare, std::nullopt)) return *kept;
    const double radius = std::sqrt(-2 * std::log(1 - unit_draw(bits)));
    const Number pair = std::polar(radius, 2 * std::numbers::pi * unit_draw(bits));
    spare = pair.imag();
    return pair.real();
  });
}

Placed::Placed(const Array& values, Order order) {
  place(values.dtype(), values.shape(), order, &values);
}

Placed::Placed(Dtype dtype, const Shape& shape, Order order) {
  place(dtype, shape, order, nullptr);
}

void Placed::place(Dtype dtype, const Shape& shape, Order order, const Array* values) {
  const Shape strides = strides_in(order, shape);
  const int64_t size = sdk::size_of(dtype);
  int64_t reach = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    reach += std::max<int64_t>(shape[axis] - 1, 0) * std::abs(strides[axis]);
  }
  const int64_t first =
      guard_elements + (order == Order::shifted) + (order == Order::backwards ? reach : 0);
  std::vector<char> image((reach + 2 + 2 * guard_elements) * size, guard_byte);
  buffer_ = Tensor(device(), OPRACK_U8, {std::ssize(image)});
  tensor_ = Tensor::wrap(device(), buffer_.data<char>() + first * size, dtype, shape, strides);
  const sdk::Layout& layout = tensor_.layout();
  for (int64_t i = 0, count = values ? values->size() : 0; i < count; ++i) {
    std::memcpy(&image[(first + sdk::offset_of(layout, i)) * size], values->data<char>() + i * size,
                size);
  }
  check(oprack_copy(device().handle(), buffer_.data(), nullptr, image.data(), image.size()));
}

Array Placed::read() const {
  std::vector<char> image(buffer_.size());
  check(oprack_copy(nullptr, image.data(), device().handle(), buffer_.data(), image.size()));
  const sdk::Layout& layout = tensor_.layout();
  const int64_t size = sdk::size_of(layout.dtype);
  char* first = image.data() + (tensor_.data<char>() - buffer_.data<char>());
  Array values(layout.dtype, {layout.shape, layout.shape + layout.rank});
  for (int64_t i = 0, count = values.size(); i < count; ++i) {
    char* element = first + sdk::offset_of(layout, i) * size;
    std::memcpy(values.data<char>() + i * size, element, size);
    std::memset(element, guard_byte, size);
  }
  CHECK_MESSAGE(std::count(image.begin(), image.end(), guard_byte) == std::ssize(image),
                "bytes outside the tensor were written");
  return values;
}

Array read(const Tensor& tensor) {
  Array values(tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()});
  Tensor::wrap(runtime().device(), values.data<char>(), tensor.dtype(), tensor.shape())
      .copy_from(tensor);
  return values;
}

double epsilon_of(Dtype dtype) {
  const Dtype part = sdk::real_dtype(dtype);
  if (part == OPRACK_F16) return 0x1p-10;
  if (part == OPRACK_BF16) return 0x1p-7;
  if (part == OPRACK_F32) return 0x1p-23;
  return part == OPRACK_F64 ? 0x1p-52 : 0;
}

bool check_close(const Array& got, const std::vector<Number>& want, double rtol, double atol) {
  REQUIRE(got.size() == std::ssize(want));
  int64_t wrong = 0;
  std::string first;
  for (int64_t i = 0; i < std::ssize(want); ++i) {
    if (is_close(got[i], want[i], rtol, atol) || wrong++ > 0) continue;
    char text[200];
    std::snprintf(text, sizeof text, "%.17g%+.17gj, not %.17g%+.17gj", got[i].real(), got[i].imag(),
                  want[i].real(), want[i].imag());
    first = sdk::concat("element ", i, " of ", got.dtype(), " ", sdk::shape_text(got.shape()),
                        " is ", text, " (rtol ", rtol, ", atol ", atol, ")");
  }
  CHECK_MESSAGE(wrong == 0, first);
  return wrong == 0;
}

}  // namespace oprack::test
