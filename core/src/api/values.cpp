// The C API: attribute values and dtype names.
#include "oprack/values.h"

#include "api/boundary.hpp"
#include "oprack/sdk/nested.hpp"
#include "pack/attribute_value.hpp"

using namespace oprack;
using namespace oprack::core;

oprack_value oprack_value_integer(int64_t number) {
  return {OPRACK_KIND_INTEGER, {}, {static_cast<double>(number), 0, number}, nullptr, nullptr, 0};
}

oprack_value oprack_value_real(double number) {
  return {OPRACK_KIND_REAL, {}, {number, 0, 0}, nullptr, nullptr, 0};
}

oprack_value oprack_value_complex(double real, double imag) {
  return {OPRACK_KIND_COMPLEX, {}, {real, imag, 0}, nullptr, nullptr, 0};
}

oprack_value oprack_value_dtype(oprack_dtype dtype) {
  return {OPRACK_KIND_DTYPE, dtype, {}, nullptr, nullptr, 0};
}

oprack_value oprack_value_text(const char* text) { return sdk::attribute(nullptr, text).value; }

oprack_value oprack_value_integers(const int64_t* items, int64_t count) {
  return {OPRACK_KIND_INTEGER_LIST, {}, {}, nullptr, items, count};
}

oprack_status oprack_scalar_parse(const char* text, oprack_scalar* scalar) {
  return api_call([&] {
    const auto found = find_scalar(required(text, "text"));
    if (!found) sdk::invalid_argument("'", text, "' is not a number such as 2, -0.5 or 1+2j");
    *required(scalar, "scalar") = *found;
  });
}

oprack_status oprack_dtype_parse(const char* name, oprack_dtype* dtype) {
  return api_call([&] { *required(dtype, "dtype") = parse_dtype(required(name, "name")); });
}

const char* oprack_dtype_name(oprack_dtype dtype) { return dtype_name(dtype); }
