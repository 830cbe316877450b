/* Makes attribute values and names dtypes. */
#ifndef OPRACK_VALUES_H_
#define OPRACK_VALUES_H_

#include "oprack/runtime.h"

OPRACK_API oprack_value oprack_value_integer(int64_t number);
OPRACK_API oprack_value oprack_value_real(double number);
OPRACK_API oprack_value oprack_value_complex(double real, double imag);
OPRACK_API oprack_value oprack_value_dtype(oprack_dtype dtype);
/* The values that these two functions return borrow their argument. Any attribute accepts text,
 * such as "1+2j", "C", "f16" or "ba->ab". */
OPRACK_API oprack_value oprack_value_text(const char* text);
OPRACK_API oprack_value oprack_value_integers(const int64_t* items, int64_t count);

/* Reads "3", "-1e-3", "inf", "nan", "2j" or "1+2j". */
OPRACK_API oprack_status oprack_scalar_parse(const char* text, oprack_scalar* scalar);

/* Reads a short or long name, such as "f32" or "float32". */
OPRACK_API oprack_status oprack_dtype_parse(const char* name, oprack_dtype* dtype);
/* The short name, or null if the dtype has none. */
OPRACK_API const char* oprack_dtype_name(oprack_dtype dtype);

#endif
