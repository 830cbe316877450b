/* Tensors from files, from text and from a seed; and tensors to files.
 * New tensors are made on `device`. Saving waits for the work queued on the tensor's device. */
#ifndef OPRACK_IO_H_
#define OPRACK_IO_H_

#include "oprack/tensor.h"

typedef int32_t oprack_format;
enum {
  OPRACK_FORMAT_BY_SUFFIX = 0, /* .npy, .bin or .raw; a pipe or device with none gets .npy */
  OPRACK_FORMAT_NPY = 1,       /* NumPy's; it has no bf16 or c32 */
  OPRACK_FORMAT_BIN = 2,       /* the dump format of Ascend test tools */
  OPRACK_FORMAT_RAW = 3        /* row-major, little-endian values with no header */
};

/* Reads a file that is named *.bin, or one in NumPy's format. Fortran order is kept as strides.
 * A file whose length is not what its header says is refused before the tensor is allocated. */
OPRACK_API oprack_status oprack_tensor_load(oprack_device* device, const char* path,
                                            oprack_tensor** tensor);
OPRACK_API oprack_status oprack_tensor_load_raw(oprack_device* device, const char* path,
                                                oprack_dtype dtype, int32_t rank,
                                                const int64_t* shape, oprack_tensor** tensor);

/* After a failure every existing file is as it was. Files keep their permissions, and symbolic
 * links are followed. A pipe or device is written once all the files are ready. */
OPRACK_API oprack_status oprack_tensor_save(const oprack_tensor* tensor, const char* path,
                                            oprack_format format);
OPRACK_API oprack_status oprack_tensors_save(const oprack_tensor* const* tensors,
                                             const char* const* paths, int32_t count,
                                             oprack_format format);

/* A seed gives the same values on every platform and device. Each part of a complex number is drawn
 * on its own. Uniform values are at least `low` and below `high`, after rounding too. Normal ones
 * have mean 0 and variance 1; integers are rounded to the nearest, and a bool is their sign. */
OPRACK_API oprack_status oprack_tensor_uniform(oprack_device* device, oprack_dtype dtype,
                                               int32_t rank, const int64_t* shape, double low,
                                               double high, uint64_t seed, oprack_tensor** tensor);
OPRACK_API oprack_status oprack_tensor_normal(oprack_device* device, oprack_dtype dtype,
                                              int32_t rank, const int64_t* shape, uint64_t seed,
                                              oprack_tensor** tensor);

/* Zero it and set `struct_size`. */
typedef struct oprack_parse_options {
  uint32_t struct_size;
  /* For numbers that name no dtype; zero means the natural one. An integer or bool dtype refuses a
   * number that is written as a float, such as 2.0. */
  oprack_dtype literal_dtype;
  uint64_t seed;
  uint64_t sequence;  /* selects an independent random stream of the seed */
  const char* folder; /* where a relative path starts; null means the working directory */
} oprack_parse_options;

/* Reads a tensor as the runner's command line gives it: "a.npy", "a.dat:f16:4x8", "[[1,2],[3,4]]",
 * "1,2:i64" or "randn:c64:8x8:diag=5". `options` may be null. */
OPRACK_API oprack_status oprack_tensor_parse(oprack_device* device, const char* text,
                                             const oprack_parse_options* options,
                                             oprack_tensor** tensor);

/* If the text is numbers that name no dtype, gives their natural one: f32, or c64 if any is
 * complex. For other text it gives all zero. It opens no file. */
OPRACK_API oprack_status oprack_literal_dtype(const char* text, oprack_dtype* dtype);

#endif
