// Arguments that convert from what a caller would naturally write.
#pragma once

#include <complex>
#include <concepts>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "oprack/cpp/error.hpp"
#include "oprack/values.h"

namespace oprack {

using Dtype = oprack_dtype;
using Scalar = oprack_scalar;

inline Dtype parse_dtype(const std::string& name) {
  return detail::result_of<Dtype>(oprack_dtype_parse, name.c_str());
}

// Borrows a braced list or a container for the length of a call.
template <class T>
class List : public std::span<const T> {
 public:
  List() = default;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  template <std::convertible_to<std::span<const T>> Items>
  List(const Items& items) : std::span<const T>(items) {}

  int32_t count() const { return static_cast<int32_t>(this->size()); }
};

using Extents = List<int64_t>;

// Such as {"alpha", 2.0} or {"trans_a", "C"}. It borrows its name and any text or list.
struct Attribute : oprack_named_value {
  Attribute(const char* key, oprack_value given) : oprack_named_value{key, given} {}
  Attribute(const char* key, std::integral auto number)
      : Attribute(key, oprack_value_integer(static_cast<int64_t>(number))) {
    value.number.real = static_cast<double>(number);  // keeps the sign of a large uint64_t
  }
  Attribute(const char* key, double number) : Attribute(key, oprack_value_real(number)) {}
  template <class T>
  Attribute(const char* key, std::complex<T> number)
      : Attribute(key, oprack_value_complex(static_cast<double>(number.real()),
                                            static_cast<double>(number.imag()))) {}
  Attribute(const char* key, const char* text) : Attribute(key, oprack_value_text(text)) {}
  Attribute(const char* key, const std::string& text) : Attribute(key, text.c_str()) {}
  Attribute(const char* key, Dtype dtype) : Attribute(key, oprack_value_dtype(dtype)) {}
  Attribute(const char* key, const std::vector<int64_t>& items)
      : Attribute(key, oprack_value_integers(items.data(), static_cast<int64_t>(items.size()))) {}
};
static_assert(sizeof(Attribute) == sizeof(oprack_named_value));

using Attributes = List<Attribute>;

namespace detail {

// Returns null, which means row-major, if no strides are given.
inline const int64_t* strides_for(Extents shape, Extents strides) {
  if (strides.empty()) return nullptr;
  if (strides.size() != shape.size()) {
    throw Error(OPRACK_INVALID_ARGUMENT, "the shape and the strides differ in length");
  }
  return strides.data();
}

}  // namespace detail
}  // namespace oprack
