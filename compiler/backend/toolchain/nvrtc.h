/* Builds generated CUDA with NVRTC, which is loaded when it is first needed, through the cache. */
#ifndef MF_BACKEND_TOOLCHAIN_NVRTC_H
#define MF_BACKEND_TOOLCHAIN_NVRTC_H

#include "base/pool.h"
#include "moonfuse/cuda/device.h"

typedef struct {
    const void *bytes;
    size_t size_bytes; /* with a NUL at the end, which PTX needs */
} mf_cuda_image;

/* Compiles the sources side by side for the GPU, which need not be present, into images in the pool: a cubin
 * if NVRTC knows its architecture, and PTX if it is newer. Reads $MOONFUSE_CACHE and $MOONFUSE_NVRTC_FLAGS.
 */
bool mf_build_cuda(mf_pool *pool, const char *const *sources, int count, const mf_gpu *gpu,
                   mf_cuda_image *images, mf_error *error);

#endif
