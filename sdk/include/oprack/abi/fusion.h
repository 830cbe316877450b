/* The kernel extension "fusion/1" lets a graph fuse a kernel with the kernels of other packs.
 *
 * The host concatenates the programs of several calls, and gives the result to the device's
 * "pointwise/1". The kernel's own `plan` and `launch` are then not called. */
#ifndef OPRACK_ABI_FUSION_H_
#define OPRACK_ABI_FUSION_H_

#include "oprack/abi/pointwise.h"

#define OPRACK_FUSION_EXTENSION "fusion/1"

/* The program is valid only during the call. */
typedef oprack_status (*oprack_program_reader)(void* context, const oprack_program* program,
                                               oprack_error* error);

typedef struct oprack_fusion {
  uint32_t struct_size;
  /* Calls `read` once, with a program that gives the same bits as the kernel would. The program's
   * inputs, outputs and scalars are those of a launch, in order, without the operands that were
   * left out. The program may view an operand's memory through another layout. This function
   * compiles nothing, may return OPRACK_UNSUPPORTED, and may be called from any thread. */
  oprack_status (*describe)(const oprack_request* request, oprack_program_reader read,
                            void* context, oprack_error* error);
} oprack_fusion;

#endif
