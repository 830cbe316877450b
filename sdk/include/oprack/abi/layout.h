/* The dtype, shape and strides of a tensor, without its data. */
#ifndef OPRACK_ABI_LAYOUT_H_
#define OPRACK_ABI_LAYOUT_H_

#include "oprack/abi/dtype.h"

#define OPRACK_MAX_RANK 16

/* Element (i, j, ...) lies `i * strides[0] + j * strides[1] + ...` elements past the operand's
 * pointer. A stride may be negative; 0 repeats an element. Entries past `rank` mean nothing.
 * It never grows, so it may be copied as a plain value. */
typedef struct oprack_layout {
  uint32_t struct_size;
  oprack_dtype dtype;
  int32_t rank;
  /* The pointer is a multiple of this many bytes. That is at least the element's size, except that
   * complex numbers on the CPU may be aligned only as their parts are. */
  uint32_t alignment;
  int64_t shape[OPRACK_MAX_RANK];
  int64_t strides[OPRACK_MAX_RANK];
} oprack_layout;

#endif
