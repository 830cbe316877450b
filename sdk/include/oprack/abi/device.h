/* The description of one device. */
#ifndef OPRACK_ABI_DEVICE_H_
#define OPRACK_ABI_DEVICE_H_

#include <stdint.h>

enum {
  /* Software stands in for the hardware, so its timings say nothing about the hardware. */
  OPRACK_DEVICE_EMULATED = 1
};

/* The strings belong to the driver and live until it is closed. */
typedef struct oprack_device_info {
  uint32_t struct_size;
  uint32_t flags;
  const char* kind; /* such as "cpu" */
  int32_t index;
  int32_t processor_count; /* cores or multiprocessors */
  const char* model;
  /* The features that the device offers, separated by spaces, such as "avx2 fma" or "sm_80 sm_90".
   * A library's `needs` is checked against them. */
  const char* features;
  uint64_t memory_bytes;
  uint64_t cache_bytes[3]; /* the data caches at levels 1 to 3; 0 if unknown */
} oprack_device_info;

#endif
