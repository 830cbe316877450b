/* Devices: their memory, copies, streams and events. Wherever a stream may be null, null means the
 * device's default stream. On the CPU all work has ended when its call returns. */
#ifndef OPRACK_DEVICE_H_
#define OPRACK_DEVICE_H_

#include "oprack/runtime.h"

/* A device is never released. It lives as long as its runtime, or any tensor, stream or plan made
 * from it. */
typedef struct oprack_device oprack_device;
typedef struct oprack_stream oprack_stream;
typedef struct oprack_event oprack_event;

/* `name` is "cpu", "cuda:1" or the like; without ":N" it is 0. */
OPRACK_API oprack_status oprack_runtime_device(oprack_runtime* runtime, const char* name,
                                               oprack_device** device);
OPRACK_API const char* oprack_device_name(const oprack_device* device);
OPRACK_API const oprack_device_info* oprack_device_describe(const oprack_device* device);

/* Waits for the work that oprack has queued on any of the device's streams. */
OPRACK_API oprack_status oprack_device_synchronize(oprack_device* device);

/* Allocates from the device's memory cache, aligned to 256 bytes. The memory may be freed while
 * queued work still uses it, and is not reused before that work ends. Free it before the last
 * handle of its runtime is released. */
OPRACK_API oprack_status oprack_device_allocate(oprack_device* device, uint64_t bytes,
                                                void** memory);
/* Allocates page-locked host memory, which the device copies quickly and asynchronously. */
OPRACK_API oprack_status oprack_device_allocate_pinned(oprack_device* device, uint64_t bytes,
                                                       void** memory);
/* Frees memory from either of the two functions above. */
OPRACK_API oprack_status oprack_device_free(oprack_device* device, void* memory);
/* Waits for queued work, and gives the cached memory back. */
OPRACK_API oprack_status oprack_device_trim(oprack_device* device);
OPRACK_API oprack_status oprack_device_memory_use(oprack_device* device, uint64_t* live_bytes,
                                                  uint64_t* cached_bytes);

/* A host's own source of device memory. `allocate` returns null when it has none; its memory is
 * aligned to 256 bytes and ready for any stream. `free` is called once no queued work uses it, and
 * `user` must last until then. */
typedef struct oprack_allocator {
  uint32_t struct_size;
  void* user;
  void* (*allocate)(void* user, uint64_t bytes);
  void (*free)(void* user, void* memory, uint64_t bytes);
} oprack_allocator;

/* Later allocations on the device come from `allocator`; null goes back to the driver's. */
OPRACK_API oprack_status oprack_device_set_allocator(oprack_device* device,
                                                     const oprack_allocator* allocator);

/* Waits for the work queued on both devices, copies, and waits. A null device is the host. */
OPRACK_API oprack_status oprack_copy(oprack_device* target_device, void* target,
                                     oprack_device* source_device, const void* source,
                                     uint64_t bytes);
/* Queues a copy within one device, or between it and the host; keep both sides until it ends. */
OPRACK_API oprack_status oprack_copy_async(oprack_device* target_device, void* target,
                                           oprack_device* source_device, const void* source,
                                           uint64_t bytes, oprack_stream* stream);

OPRACK_API oprack_status oprack_stream_create(oprack_device* device, oprack_stream** stream);
/* Borrows a host's own stream, such as a cudaStream_t, which must outlive the handle. */
OPRACK_API oprack_status oprack_stream_wrap(oprack_device* device, void* native,
                                            oprack_stream** stream);
/* Work that is already queued still completes. */
OPRACK_API void oprack_stream_release(oprack_stream* stream);
OPRACK_API void* oprack_stream_native(const oprack_stream* stream);
/* Whether the stream is under graph capture, when nothing may wait for it. */
OPRACK_API int32_t oprack_stream_is_capturing(const oprack_stream* stream);
/* Waits, and reports a data error that a plan has met on the stream since the last wait. */
OPRACK_API oprack_status oprack_stream_synchronize(oprack_stream* stream);

OPRACK_API oprack_status oprack_event_create(oprack_device* device, oprack_event** event);
OPRACK_API void oprack_event_release(oprack_event* event);
OPRACK_API oprack_status oprack_event_record(oprack_event* event, oprack_stream* stream);
/* Later work on the stream waits for the event; the caller does not. */
OPRACK_API oprack_status oprack_stream_wait(oprack_stream* stream, oprack_event* event);
OPRACK_API oprack_status oprack_event_synchronize(oprack_event* event);
/* Waits for `end`, and gives the time between the two events. */
OPRACK_API oprack_status oprack_event_elapsed(oprack_event* start, oprack_event* end,
                                              double* seconds);

#endif
