/* The device extension "replay/1": records a series of launches, and queues them again as one.
 * The device is current on the calling thread during each function. */
#ifndef OPRACK_ABI_REPLAY_H_
#define OPRACK_ABI_REPLAY_H_

#include "oprack/abi/status.h"

#define OPRACK_REPLAY_EXTENSION "replay/1"

/* Launches capturable kernels on `stream`, and does nothing else with it. */
typedef oprack_status (*oprack_queue_function)(void* context, void* stream, oprack_error* error);

typedef struct oprack_replay {
  uint32_t struct_size;
  /* Calls `queue` once, with a stream on which nothing runs. The recording holds the pointers and
   * scalars that the launches were given, and must not be launched once their plans are gone. */
  oprack_status (*record)(oprack_queue_function queue, void* context, void** recording,
                          oprack_error* error);
  /* Queues the recording. It never allocates, locks or waits. Only one thread at a time may launch
   * a recording. */
  oprack_status (*launch)(void* recording, void* stream, oprack_error* error);
  /* Frees the recording. Work that it has already queued still completes. */
  void (*destroy)(void* recording);
} oprack_replay;

#endif
