// Numbers as users type them, and as tensors store them.
#pragma once

#include <optional>
#include <string_view>

#include "oprack/cpp/values.hpp"
#include "oprack/sdk/dtype.hpp"

namespace oprack::io {

// Holds every i64 and u64, and the bound past the last.
__extension__ using Whole = __int128;

struct Number {
  double real = 0;
  double imag = 0;
  std::optional<Whole> whole;  // exact, if the number is a real integer that fits
};

Number real_number(double value);
// Also reads "true" and "false". Empty if the text is no number.
std::optional<Number> parse_number(std::string_view text);

// The values of a bool or integer dtype, from `low` up to but without `high`.
struct WholeRange {
  Whole low;
  Whole high;
};
WholeRange range_of(Dtype dtype);

constexpr bool is_whole_dtype(Dtype dtype) {
  return sdk::is_integer_dtype(dtype) || dtype == OPRACK_BOOL;
}

// Fails unless the dtype can hold the number, after rounding if it is a floating-point dtype.
// `text` is for the message.
void require_fit(const Number& number, std::string_view text, Dtype dtype);

// The number must fit. A sum of integers wraps.
void store_number(const Number& number, Dtype dtype, void* element);
void add_number(const Number& number, Dtype dtype, void* element);

}  // namespace oprack::io
