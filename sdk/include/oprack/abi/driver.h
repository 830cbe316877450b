/* A driver adds a kind of device. The core caches memory and tracks queued work on top of it.
 *
 * Every function may be called from any thread. Those that take `device` are called between that
 * device's `enter` and `leave`. Those that return nothing may run while the process exits, and
 * ignore errors. Streams and events are the device's native handles.
 */
#ifndef OPRACK_ABI_DRIVER_H_
#define OPRACK_ABI_DRIVER_H_

#include "oprack/abi/host.h"

typedef int32_t oprack_copy_direction;
enum {
  OPRACK_COPY_TO_DEVICE = 1,
  OPRACK_COPY_TO_HOST = 2,
  OPRACK_COPY_ON_DEVICE = 3 /* within one device */
};

typedef struct oprack_driver {
  uint32_t struct_size;
  int32_t dlpack_device_type;

  /* Starts the driver for one runtime, when a device of its kind is first needed. The message of a
   * failure tells the user why there is no such device. `host` is the CPU's, and outlives
   * `state`. */
  oprack_status (*open)(const oprack_host* host, void** state, int32_t* device_count,
                        oprack_error* error);
  void (*close)(void* state);
  /* Fills in `info`, in which the core has set only the size, kind and index. It must be cheap. */
  oprack_status (*describe)(void* state, int32_t index, oprack_device_info* info,
                            oprack_error* error);
  /* Opens one device, on its first use. `host` is the host table of that device. */
  oprack_status (*open_device)(void* state, int32_t index, const oprack_host* host, void** device,
                               oprack_error* error);
  void (*close_device)(void* device);

  /* Makes the device current on this thread, and `leave` restores the previous one. Pairs of calls
   * may nest. Both functions may be null. */
  oprack_status (*enter)(void* device, void** previous, oprack_error* error);
  void (*leave)(void* device, void* previous);

  /* Allocates device memory that is aligned to 256 bytes. After OPRACK_OUT_OF_MEMORY, the core
   * empties its cache and asks again. */
  oprack_status (*allocate)(void* device, uint64_t bytes, void** memory, oprack_error* error);
  void (*free)(void* device, void* memory);
  /* Allocates page-locked host memory. This function and its `free` may both be null. */
  oprack_status (*allocate_pinned)(void* device, uint64_t bytes, void** memory,
                                   oprack_error* error);
  void (*free_pinned)(void* device, void* memory);
  /* Queues a copy. The host side may be ordinary memory, and the call may then wait. */
  oprack_status (*copy)(void* device, void* target, const void* source, uint64_t bytes,
                        oprack_copy_direction direction, void* stream, oprack_error* error);

  oprack_status (*create_stream)(void* device, void** stream, oprack_error* error);
  void (*destroy_stream)(void* device, void* stream);
  oprack_status (*synchronize_stream)(void* device, void* stream, oprack_error* error);
  /* Returns whether the stream is under graph capture, when nothing may wait for it. May be
   * null. */
  int32_t (*is_capturing)(void* device, void* stream);

  oprack_status (*create_event)(void* device, void** event, oprack_error* error);
  void (*destroy_event)(void* device, void* event);
  oprack_status (*record_event)(void* device, void* event, void* stream, oprack_error* error);
  /* Makes later work on the stream wait for the event, without blocking the caller. */
  oprack_status (*wait_event)(void* device, void* stream, void* event, oprack_error* error);
  oprack_status (*synchronize_event)(void* device, void* event, oprack_error* error);
  /* Sets `done` without waiting. If it is null, the core reuses memory only after a wait. */
  oprack_status (*query_event)(void* device, void* event, int32_t* done, oprack_error* error);
  oprack_status (*elapsed_seconds)(void* device, void* start, void* end, double* seconds,
                                   oprack_error* error);

  /* Returns the table of a named extension, which lives as long as the device, or null. May be
   * null. */
  const void* (*extension)(void* device, const char* name);
} oprack_driver;

#endif
