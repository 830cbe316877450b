/* One shared library of a pack, and the only symbol that it exports. */
#ifndef OPRACK_ABI_LIBRARY_H_
#define OPRACK_ABI_LIBRARY_H_

#include "oprack/abi/driver.h"
#include "oprack/abi/version.h"

/* Owned by the library, which is never unloaded. */
typedef struct oprack_library {
  uint32_t struct_size;
  uint32_t abi_version; /* the oldest ABI that the library can run on */
  const char* pack;     /* lower-case letters, digits and `_` */
  const char* version;  /* the pack's, as "major.minor.patch" */
  const char* summary;
  const char* device;  /* the kind that the kernels or the driver serve; null with neither */
  const char* variant; /* tells a pack's libraries for one kind of device apart; may be null */
  /* The features that the device must offer, separated by spaces; may be null. Among the libraries
   * of a pack that a device can run, the library that needs the most features is asked first. */
  const char* needs;
  int32_t schema_count;
  int32_t kernel_count;
  const oprack_schema* const* schemas;
  const oprack_kernel* const* kernels;
  const oprack_driver* driver; /* may be null */

  /* Both may be null. `init` runs once for each runtime and device, before the first request;
   * `shutdown` runs after the last plan is destroyed. The device is current in both. */
  oprack_status (*init)(const oprack_host* host, void** state, oprack_error* error);
  void (*shutdown)(void* state);
} oprack_library;

#define OPRACK_LIBRARY_ENTRY "oprack_library_entry"

/* Has no side effects. The build calls it to write the manifest, so it and the library's static
 * initialisers must run on any processor of the architecture, and without the device. */
OPRACK_EXPORT const oprack_library* oprack_library_entry(void);

#endif
