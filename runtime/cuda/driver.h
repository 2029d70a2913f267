/* The driver, as the files of this folder call it. */
#ifndef MOONFUSE_CUDA_DRIVER_H
#define MOONFUSE_CUDA_DRIVER_H

#include <stdint.h>

#include "api.h"
#include "moonfuse/cuda/device.h"

/* Opens the newest of these versions that the library path has. The message on failure ends with `remedy`. */
bool mf_load_cuda_library(const mf_cuda_library *library, int newest, int oldest, const char *remedy,
                          mf_error *error);

/* Filled in once mf_find_gpu has succeeded. */
extern mf_driver_functions mf_driver;

/* Whether the status is success. If not, the message names the function that gave it. */
bool mf_check_driver(mf_cuda_status status, const char *function, mf_error *error);

#define MF_CALL(error, function, ...) mf_check_driver(mf_driver.function(__VA_ARGS__), #function, error)

/* Does some work unless it has succeeded before, in whichever thread comes first. The flag starts false. */
typedef _Atomic bool mf_once;
bool mf_do_once(mf_once *done, bool (*work)(mf_error *error), mf_error *error);

/* Finds the GPU, and directs this thread's calls to it. Every way into this folder starts here. */
const mf_gpu *mf_use_gpu(mf_error *error);

/* An address as kernels and cuBLAS take it. The host must not follow it. */
static inline void *mf_as_pointer(mf_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

#endif
