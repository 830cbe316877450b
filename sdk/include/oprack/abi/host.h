/* The services that the core offers to a pack or driver. There is one table for each runtime and
 * device. Every function may be called from any thread. */
#ifndef OPRACK_ABI_HOST_H_
#define OPRACK_ABI_HOST_H_

#include "oprack/abi/device.h"
#include "oprack/abi/kernel.h"

typedef int32_t oprack_log_level;
enum {
  OPRACK_LOG_TRACE = 0,
  OPRACK_LOG_DEBUG = 1,
  OPRACK_LOG_INFO = 2,
  OPRACK_LOG_WARNING = 3,
  OPRACK_LOG_ERROR = 4,
  OPRACK_LOG_OFF = 5
};

/* `worker` is below the host's `thread_count`. No two tasks of one call hold the same value at
 * once, so a task can use it to pick a slice of the workspace. */
typedef oprack_status (*oprack_task)(void* context, int64_t index, int32_t worker,
                                     oprack_error* error);

/* A call of another operator on the same device. It must give the outputs' layouts, and need be
 * valid only during `plan_nested`. */
typedef struct oprack_nested_request {
  uint32_t struct_size;
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  const char* op;
  const oprack_layout* const* inputs;
  const oprack_layout* const* outputs;
  const oprack_named_value* attributes;
  uint64_t workspace_limit;
} oprack_nested_request;

typedef struct oprack_host oprack_host;
struct oprack_host {
  uint32_t struct_size;
  uint32_t abi_version; /* the newest ABI that the core supports */
  void* core;           /* private to the core */
  const oprack_device_info* device;
  int32_t thread_count;

  void (*log)(const oprack_host* host, oprack_log_level level, const char* message);
  /* Returns the setting that has this key in the configuration file, as text ("1" and "0" for true
   * and false), or null. The text lives as long as the host. */
  const char* (*setting)(const oprack_host* host, const char* key);
  /* Runs tasks 0 to count - 1, waits for all of them, and returns the first failure. The tasks may
   * run one after another, so none may wait for another. A count of 1 wakes no thread. */
  oprack_status (*parallel_for)(const oprack_host* host, int64_t count, oprack_task task,
                                void* context, oprack_error* error);
  /* Returns the table of a named extension of the device, or null. The table lives as long as the
   * host. */
  const void* (*extension)(const oprack_host* host, const char* name);

  /* Allocates device memory for a plan to keep, such as a table. Do not call it from `launch`. */
  oprack_status (*allocate)(const oprack_host* host, uint64_t bytes, void** memory,
                            oprack_error* error);
  void (*free)(const oprack_host* host, void* memory);
  /* Copies from host memory to the device, and waits. Do not call it from `launch`. */
  oprack_status (*upload)(const oprack_host* host, void* target, const void* source, uint64_t bytes,
                          oprack_error* error);

  /* Plans another operator, from within `plan`. The pack destroys the result with its own plan. */
  oprack_status (*plan_nested)(const oprack_host* host, const oprack_nested_request* request,
                               oprack_planned* planned, oprack_error* error);
  /* Null scalars mean the values in the request. Pass on the outer launch's stream and report. */
  oprack_status (*launch_nested)(const void* plan, const oprack_launch* launch,
                                 oprack_error* error);
  void (*destroy_nested)(void* plan);
};

#endif
