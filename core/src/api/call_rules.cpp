// The C API: the rules for a call as a person writes it.
#include "dispatch/call_rules.hpp"

#include <cfloat>
#include <cmath>

#include "api/boundary.hpp"
#include "io/number.hpp"
#include "io/tensor_text.hpp"

using namespace oprack;
using namespace oprack::core;

oprack_status oprack_call_check_arguments(const oprack_schema* schema, uint32_t inputs,
                                          uint32_t attributes) {
  return api_call([&] {
    check_arguments(*required(schema, "schema"), {inputs, attributes}, OPRACK_NOT_FOUND);
  });
}

oprack_status oprack_call_number_dtype(const oprack_schema* schema, const oprack_call_input* inputs,
                                       int32_t input_count, int32_t index, oprack_dtype* dtype) {
  return api_call([&] {
    const auto given = required_list(inputs, input_count, "inputs");
    if (schema && input_count > schema->input_count) {
      sdk::invalid_argument("the schema has ", schema->input_count, " inputs, not ", input_count);
    }
    if (index < 0 || index >= input_count || given[index].form == OPRACK_INPUT_ABSENT) {
      sdk::invalid_argument("the call has no input at index ", index);
    }
    *required(dtype, "dtype") = number_dtype(schema, given, index);
  });
}

oprack_status oprack_call_check_floats(const oprack_schema* schema, uint32_t attributes,
                                       oprack_dtype output) {
  return api_call([&] {
    for (int32_t i = 0; i < required(schema, "schema")->attribute_count; ++i) {
      if (attributes >> i & 1) check_float_attribute(*schema->attributes[i], output);
    }
  });
}

oprack_status oprack_call_input_parse(const char* text, oprack_call_input* input) {
  return api_call([&] { *required(input, "input") = io::form_of_text(required(text, "text")); });
}

oprack_status oprack_scalar_store(const oprack_scalar* scalar, int32_t is_float, oprack_dtype dtype,
                                  void* element) {
  return api_call([&] {
    required(element, "element");
    // A fast path for the commonest numbers, since this is part of a Python call's overhead.
    if (required(scalar, "scalar")->imag == 0 && std::abs(scalar->real) <= FLT_MAX) {
      if (dtype == OPRACK_F32)
        return void(*static_cast<float*>(element) = static_cast<float>(scalar->real));
      if (dtype == OPRACK_F64) return void(*static_cast<double*>(element) = scalar->real);
    }
    if (!dtype_name(dtype)) sdk::fail(OPRACK_INVALID_DTYPE, dtype, " is not a known dtype");
    const io::Number number = io::number_of(*scalar, is_float != 0);
    if (const io::Misfit misfit = io::misfit_in(dtype, number); misfit != io::Misfit::none) {
      sdk::fail(misfit == io::Misfit::range ? OPRACK_OUT_OF_RANGE : OPRACK_INVALID_DTYPE,
                io::misfit_text(misfit, scalar_text(*scalar), dtype));
    }
    io::store_number(number, dtype, element);
  });
}
