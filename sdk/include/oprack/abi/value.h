/* The values of attributes. */
#ifndef OPRACK_ABI_VALUE_H_
#define OPRACK_ABI_VALUE_H_

#include "oprack/abi/dtype.h"

/* A real, complex or integer number, such as `{2.5}` or `{1, -1}`. `integer` supplies the digits
 * that a double lacks past 2^53. It is ignored unless it rounds to `real`. */
typedef struct oprack_scalar {
  double real;
  double imag;
  int64_t integer;
} oprack_scalar;

/* The scalar as a whole number, modulo 2^64; 0 if it fits neither int64_t nor uint64_t. */
static inline int64_t oprack_scalar_integer(oprack_scalar scalar) {
  if ((double)scalar.integer == scalar.real) return scalar.integer;
  if ((double)(uint64_t)scalar.integer == scalar.real) return scalar.integer;
  if (scalar.real >= -0x1p63 && scalar.real < 0x1p63) return (int64_t)scalar.real;
  return scalar.real > 0 && scalar.real < 0x1p64 ? (int64_t)(uint64_t)scalar.real : 0;
}

typedef int32_t oprack_kind;
enum {
  OPRACK_KIND_INTEGER = 1,      /* number, through oprack_scalar_integer() */
  OPRACK_KIND_REAL = 2,         /* number */
  OPRACK_KIND_COMPLEX = 3,      /* number */
  OPRACK_KIND_ENUM = 4,         /* number.integer: the position among the schema's choices */
  OPRACK_KIND_STRING = 5,       /* text */
  OPRACK_KIND_INTEGER_LIST = 6, /* items */
  OPRACK_KIND_DTYPE = 7,        /* dtype */
  OPRACK_KIND_MODES = 8         /* items: for each operand in turn, a count and that many labels */
};

/* An attribute's value, which borrows `text` and `items`. A value that a pack receives has the kind
 * that the schema states, and its `number.integer` equals oprack_scalar_integer(number). */
typedef struct oprack_value {
  oprack_kind kind;
  oprack_dtype dtype;
  oprack_scalar number;
  const char* text;
  const int64_t* items;
  int64_t item_count;
} oprack_value;

/* A caller may give any attribute as OPRACK_KIND_STRING, such as "1+2j", "C" or "cba,abc->abc". */
typedef struct oprack_named_value {
  const char* name;
  oprack_value value;
} oprack_named_value;

#endif
