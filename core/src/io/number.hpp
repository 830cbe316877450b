// Numbers as users type them, and as tensors store them.
#pragma once

#include <optional>
#include <string_view>

#include "pack/attribute_value.hpp"

namespace oprack::io {

using Dtype = oprack_dtype;

// Holds every i64 and u64, and also 2^64 as an exclusive bound.
__extension__ using Whole = __int128;

struct Number {
  double real = 0;
  double imag = 0;
  std::optional<Whole> whole;  // exact, if the number is a real integer that fits
  bool is_float = false;       // written as a float, such as 2.0, so no integer dtype takes it
};

Number real_number(double value);
Number number_of(const oprack_scalar& scalar, bool is_float);
// Also reads "true" and "false". Empty if the text is not a number. `is_float` is left false.
std::optional<Number> parse_number(std::string_view text);

// The values of a bool or integer dtype: the half-open range [low, high).
struct WholeRange {
  Whole low;
  Whole high;
};
WholeRange range_of(Dtype dtype);

// Why a dtype cannot hold a number. Rounding to a floating-point dtype is allowed.
enum class Misfit { none, imaginary, fraction, range, float_as_integer };
Misfit misfit_in(Dtype dtype, const Number& number);
// `text` is the number as it was written.
std::string misfit_text(Misfit misfit, std::string_view text, Dtype dtype);
void require_fit(const Number& number, std::string_view text, Dtype dtype);

// The number must fit. A sum of integers wraps.
void store_number(const Number& number, Dtype dtype, void* element);
void add_number(const Number& number, Dtype dtype, void* element);

}  // namespace oprack::io
