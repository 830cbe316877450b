// Converts elements to and from each dtype, following the formats' definitions.
#include "numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "entry.hpp"

namespace emulator {
namespace {

template <class T>
T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
Number load_integer(const std::byte* from) {
  const T value = read<T>(from);
  return {Number::Kind::integer, static_cast<double>(value), 0, static_cast<std::int64_t>(value)};
}

// NaN gives 0, as aclnnCast's page says; it says nothing of values out of range.
template <class T>
void store_integer(std::byte* to, const Number& number) {
  using Limits = std::numeric_limits<T>;
  if (number.kind == Number::Kind::integer) return write(to, static_cast<T>(number.whole));
  const double value = std::isnan(number.re) ? 0 : std::trunc(number.re);
  const bool fits =
      value >= static_cast<double>(Limits::min()) && value < std::ldexp(1.0, Limits::digits);
  write(to, fits ? static_cast<T>(value) : static_cast<T>(unspecified().whole));
}

void store_bool(std::byte* to, const Number& number) {
  write<std::uint8_t>(to, number.re != 0 || number.im != 0 ? 1 : 0);
}

template <class T>
Number load_real(const std::byte* from) {
  return real(read<T>(from));
}

template <class T>
void store_real(std::byte* to, const Number& number) {
  if (number.kind != Number::Kind::integer) return write(to, static_cast<T>(number.re));
  // Convert from the exact integer, so that the result is rounded only once.
  write(to, number.re < 0 ? static_cast<T>(number.whole)
                          : static_cast<T>(static_cast<std::uint64_t>(number.whole)));
}

// Returns the absolute value. For an integer past 2^53, a sticky bit stands for the bits that a
// double drops, which avoids double rounding in a later conversion.
double magnitude_of(const Number& number) {
  if (number.kind != Number::Kind::integer || std::fabs(number.re) < 0x1p53) {
    return std::fabs(number.re);
  }
  const auto bits = static_cast<std::uint64_t>(number.whole);
  const std::uint64_t size = number.re < 0 ? 0 - bits : bits;
  return static_cast<double>(size - size % 4096 + (size % 4096 != 0 ? 2048 : 0));
}

// A 16-bit float: a sign, then the exponent, then the fraction.
template <int exponent_bits>
struct Half {
  static constexpr int fraction_bits = 15 - exponent_bits;
  static constexpr int unit = 1 << fraction_bits;
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr int top = (1 << exponent_bits) - 1;

  static Number load(const std::byte* from) {
    const int bits = read<std::uint16_t>(from);
    const int exponent = (bits >> fraction_bits) & top;
    const int fraction = bits % unit;
    double size = fraction == 0 ? HUGE_VAL : std::nan("");
    if (exponent != top) {
      size = std::ldexp(fraction + (exponent == 0 ? 0 : unit),
                        std::max(exponent, 1) - bias - fraction_bits);
    }
    return real((bits & 0x8000) != 0 ? -size : size);
  }

  static void store(std::byte* to, const Number& number) {
    const double size = round_to_format(magnitude_of(number), exponent_bits, fraction_bits);
    int bits = top * unit + (std::isnan(size) ? unit / 2 : 0);
    if (std::isfinite(size)) {
      const int exponent = std::max(std::ilogb(size), 1 - bias);
      const auto significand = static_cast<int>(std::ldexp(size, fraction_bits - exponent));
      bits = (exponent + bias - 1) * unit + significand;
    }
    write(to, static_cast<std::uint16_t>(bits | (std::signbit(number.re) ? 0x8000 : 0)));
  }
};

template <class T>
constexpr Format integer_format(const char* name) {
  return {name, sizeof(T), load_integer<T>, store_integer<T>};
}

constexpr Format f16{"FLOAT16", 2, Half<5>::load, Half<5>::store};
constexpr Format bf16{"BF16", 2, Half<8>::load, Half<8>::store};
constexpr Format f32{"FLOAT", 4, load_real<float>, store_real<float>};
constexpr Format f64{"DOUBLE", 8, load_real<double>, store_real<double>};

template <const Format& part>
constexpr Format complex_format(const char* name) {
  return {name, 2 * part.size,
          [](const std::byte* from) {
            return complex(part.load(from).re, part.load(from + part.size).re);
          },
          [](std::byte* to, const Number& number) {
            part.store(to, number);
            part.store(to + part.size, real(number.im));
          }};
}

constexpr std::pair<Dtype, Format> formats[] = {
    {Dtype::f32, f32},
    {Dtype::f16, f16},
    {Dtype::bf16, bf16},
    {Dtype::f64, f64},
    {Dtype::c32, complex_format<f16>("COMPLEX32")},
    {Dtype::c64, complex_format<f32>("COMPLEX64")},
    {Dtype::c128, complex_format<f64>("COMPLEX128")},
    {Dtype::boolean, {"BOOL", 1, load_integer<std::uint8_t>, store_bool}},
    {Dtype::i8, integer_format<std::int8_t>("INT8")},
    {Dtype::i16, integer_format<std::int16_t>("INT16")},
    {Dtype::i32, integer_format<std::int32_t>("INT32")},
    {Dtype::i64, integer_format<std::int64_t>("INT64")},
    {Dtype::u8, integer_format<std::uint8_t>("UINT8")},
    {Dtype::u16, integer_format<std::uint16_t>("UINT16")},
    {Dtype::u32, integer_format<std::uint32_t>("UINT32")},
    {Dtype::u64, integer_format<std::uint64_t>("UINT64")},
};

}  // namespace

const Format& format_of(Dtype dtype) {
  for (const auto& [code, format] : formats) {
    if (code == dtype) return format;
  }
  fail(nn_param_invalid, "the dtype code is unknown");
}

double round_to_format(double value, int exponent_bits, int fraction_bits) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double step = std::ldexp(1.0, std::max(std::ilogb(value), 1 - bias) - fraction_bits);
  const double rounded = std::rint(value / step) * step;
  return std::ilogb(rounded) > bias ? std::copysign(HUGE_VAL, value) : rounded;
}

}  // namespace emulator
