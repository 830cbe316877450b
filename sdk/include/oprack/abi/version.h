/* The ABI's version, and the rules by which its structs grow.
 *
 * A struct that begins with `struct_size` only ever gains fields at its end. Its writer sets the
 * size that it was compiled with. Its reader never demands an equal size: fields past the given
 * size read as zero, and zero always means "as before". Arrays of such structs hold pointers.
 * A struct without `struct_size` is a plain value and never changes.
 */
#ifndef OPRACK_ABI_VERSION_H_
#define OPRACK_ABI_VERSION_H_

#include <stddef.h>
#include <stdint.h>

#define OPRACK_ABI_VERSION 1

/* Whether the struct at `pointer` is long enough to hold `field`. */
#define OPRACK_HAS_FIELD(type, pointer, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof(((type*)0)->field))

#ifdef __cplusplus
#define OPRACK_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define OPRACK_EXPORT __attribute__((visibility("default")))
#endif

#endif
