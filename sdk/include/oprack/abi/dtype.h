/* The type of a tensor's elements. */
#ifndef OPRACK_ABI_DTYPE_H_
#define OPRACK_ABI_DTYPE_H_

#include <stdint.h>

/* DLPack's type codes. Later releases may add more. */
enum {
  OPRACK_CODE_INT = 0,
  OPRACK_CODE_UINT = 1,
  OPRACK_CODE_FLOAT = 2,
  OPRACK_CODE_BFLOAT = 4,
  OPRACK_CODE_COMPLEX = 5, /* `bits` counts both parts */
  OPRACK_CODE_BOOL = 6
};

/* Laid out as DLPack's DLDataType. All zero means "no dtype". */
typedef struct oprack_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} oprack_dtype;

#ifdef __cplusplus
extern "C++" constexpr bool operator==(oprack_dtype a, oprack_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
#define OPRACK_DTYPE(code, bits) (oprack_dtype{code, bits, 1})
#else
#define OPRACK_DTYPE(code, bits) ((oprack_dtype){code, bits, 1})
#endif

#define OPRACK_BOOL OPRACK_DTYPE(OPRACK_CODE_BOOL, 8)
#define OPRACK_U8 OPRACK_DTYPE(OPRACK_CODE_UINT, 8)
#define OPRACK_U16 OPRACK_DTYPE(OPRACK_CODE_UINT, 16)
#define OPRACK_U32 OPRACK_DTYPE(OPRACK_CODE_UINT, 32)
#define OPRACK_U64 OPRACK_DTYPE(OPRACK_CODE_UINT, 64)
#define OPRACK_I8 OPRACK_DTYPE(OPRACK_CODE_INT, 8)
#define OPRACK_I16 OPRACK_DTYPE(OPRACK_CODE_INT, 16)
#define OPRACK_I32 OPRACK_DTYPE(OPRACK_CODE_INT, 32)
#define OPRACK_I64 OPRACK_DTYPE(OPRACK_CODE_INT, 64)
#define OPRACK_F16 OPRACK_DTYPE(OPRACK_CODE_FLOAT, 16)
#define OPRACK_BF16 OPRACK_DTYPE(OPRACK_CODE_BFLOAT, 16)
#define OPRACK_F32 OPRACK_DTYPE(OPRACK_CODE_FLOAT, 32)
#define OPRACK_F64 OPRACK_DTYPE(OPRACK_CODE_FLOAT, 64)
#define OPRACK_C32 OPRACK_DTYPE(OPRACK_CODE_COMPLEX, 32)
#define OPRACK_C64 OPRACK_DTYPE(OPRACK_CODE_COMPLEX, 64)
#define OPRACK_C128 OPRACK_DTYPE(OPRACK_CODE_COMPLEX, 128)

#endif
